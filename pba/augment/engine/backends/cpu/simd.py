"""A vector of LANES 32-bit values for Numba, with the operators that the CPU kernel needs.

Left to itself, LLVM vectorises neither gathers nor rows as short as 32 pixels. These are its own
vector types, so it still picks the instructions: AVX2, AVX-512 or NEON alike.

A scalar beside a vector is spread over the lanes. A comparison gives -1 or 0 in each lane.
Memory is named by its address.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import for_range, get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_GROUP = 8  # LLVM finds the byte shuffles for this many lanes, and gives up on more
_PERMUTE_BYTES = "llvm.x86.avx512.vpermi2var.qi.512"
_I8, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))


class Vector(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


INTS = Vector(types.int32)
FLOATS = Vector(types.float32)
_INTS = ir.VectorType(_I32, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_HALVES = ir.VectorType(_I16, 2 * LANES)
_WIDE_HALVES = ir.VectorType(_I32, 2 * LANES)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, _INTS if kind == INTS else _FLOATS)


def _constant(values: Sequence[int]) -> Any:
    return ir.VectorType(_I32, len(values))(list(values))


def _shuffle(builder: Any, vector: Any, order: Sequence[int], second: Any = None) -> Any:
    return builder.shuffle_vector(vector, second or vector, _constant(order))


def _repeated(builder: Any, scalar: Any, count: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, _I32(0))
    return _shuffle(builder, first, [0] * count)


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: Vector = INTS) -> Any:
    if isinstance(given, Vector):
        return value
    return _repeated(builder, context.cast(builder, value, given, kind.element))


def _define(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Teach Numba a function of two values, of which at least one is a vector."""

    def typer(a: Any, b: Any) -> Any:
        return next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *p, signature.return_type) for p in pairs))

    type_callable(function)(lambda _: typer)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(on_ints: str, on_floats: str = "") -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, on_ints if a.type == _INTS else on_floats)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.sext(builder.icmp_signed(symbol, a, b), _INTS)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.icmp_signed(symbol, a, b), a, b)


def minimum(a: Any, b: Any) -> Any: ...
def maximum(a: Any, b: Any) -> Any: ...


for _name, _emit in {
    "add": _arithmetic("add", "fadd"),
    "sub": _arithmetic("sub", "fsub"),
    "mul": _arithmetic("mul", "fmul"),
    "mod": _arithmetic("srem"),  # takes the sign of the left side
    "and": _arithmetic("and_"),
    "or": _arithmetic("or_"),
    "xor": _arithmetic("xor"),
    "lshift": _arithmetic("shl"),
    "rshift": _arithmetic("ashr"),
}.items():
    _define(getattr(operator, f"__{_name}__"), _emit)
    _define(getattr(operator, f"__i{_name}__"), _emit)
for _name, _symbol in {"lt": "<", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), _comparison(_symbol))
_define(minimum, _choice("<"))
_define(maximum, _choice(">"))


def _unary(result: Any, emit: Callable[[Any, Any], Any]) -> Any:
    def typer(_: Any, vector: Any) -> Any:
        return result(vector), lambda context, builder, signature, values: emit(builder, *values)

    return intrinsic(typer)


def _is_set(builder: Any, mask: Any) -> Any:
    return builder.icmp_signed("<", mask, _INTS(None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, kind, name), values)


def _any(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(_is_set(builder, mask), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


to_floats = _unary(FLOATS, lambda builder, vector: builder.sitofp(vector, _FLOATS))
truncated = _unary(INTS, lambda builder, vector: builder.fptosi(vector, _INTS))
bits_of = _unary(INTS, lambda builder, vector: builder.bitcast(vector, _INTS))
as_floats = _unary(FLOATS, lambda builder, vector: builder.bitcast(vector, _FLOATS))
backwards = _unary(INTS, lambda builder, vector: _shuffle(builder, vector, range(LANES)[::-1]))
any_lane = _unary(types.boolean, _any)
total = _unary(
    types.int32,
    lambda builder, vector: _call(builder, f"llvm.vector.reduce.add.v{LANES}i32", _I32, vector),
)


@intrinsic
def dot_halves(_: Any, a: Any, b: Any) -> Any:
    """Sees each lane as two signed numbers of 16 bits, and gives the sum of their products."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = (builder.bitcast(vector, _HALVES) for vector in values)
        products = builder.mul(*(builder.sext(vector, _WIDE_HALVES) for vector in halves))
        return builder.add(*(_shuffle(builder, products, range(n, 2 * LANES, 2)) for n in (0, 1)))

    return INTS(INTS, INTS), emit


@intrinsic
def lanes(_: Any) -> Any:
    """The vector 0, 1, 2 and so on."""
    return INTS(), lambda *_: _constant(range(LANES))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        mask, chosen, other = (_spread(context, builder, *pair) for pair in pairs)
        return builder.select(_is_set(builder, mask), chosen, other)

    return INTS(mask, chosen, other), emit


def _pointer(builder: Any, address: Any, kind: Any) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


@intrinsic
def load(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(builder, values[0], _INTS), align=4)

    return INTS(types.intp), emit


@intrinsic
def store(_: Any, address: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], _pointer(builder, values[0], _INTS), align=4)

    return types.void(types.intp, INTS), emit


def _gathered(builder: Any, address: Any, index: Any, item: Any, kind: Any) -> Any:
    items = _pointer(builder, address, item)
    result = ir.VectorType(kind, LANES)(None)
    for lane in map(_I32, range(LANES)):
        at = builder.zext(builder.extract_element(index, lane), _I64)
        pointer = builder.bitcast(builder.gep(items, [at]), kind.as_pointer())
        result = builder.insert_element(result, builder.load(pointer, align=1), lane)
    return result


def gatherer(bits: int) -> Any:
    """`gather(address, index)` gives the items at `index`, which must not be negative."""
    item = ir.IntType(bits)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = _gathered(builder, values[0], values[1], item, item)
        return builder.zext(found, _INTS) if bits < 32 else found

    return intrinsic(lambda _, address, index: (INTS(types.intp, INTS), emit))


gather = gatherer(32)


@intrinsic
def gather_pairs(_: Any, address: Any, index: Any) -> Any:
    """The words at `index`, and those after them, for the price of one gather."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = _gathered(builder, values[0], values[1], _I32, _I64)
        words = builder.bitcast(pairs, ir.VectorType(_I32, 2 * LANES))
        halves = [_shuffle(builder, words, range(first, 2 * LANES, 2)) for first in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(INTS, 2)(types.intp, INTS), emit


def _can_permute_bytes(context: Any) -> bool:
    _, _, features = context.codegen().magic_tuple()
    return "+avx512vbmi" in features.split(",")


@intrinsic
def look_up_bytes(_: Any, source: Any, table: Any, target: Any, count: Any) -> Any:
    """Maps whole vectors of bytes by a table of 256, and gives the number of bytes done.

    That takes an instruction of AVX-512 which LLVM does not pick itself. Without it, none is done.
    """
    kind = ir.VectorType(_I8, 4 * LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, table, target, count = values
        if not _can_permute_bytes(context):
            return count.type(0)
        table = _pointer(builder, table, kind)
        quarters = [builder.load(_part(builder, table, n, kind), align=1) for n in range(4)]
        vectors = builder.udiv(count, count.type(kind.count))
        with for_range(builder, vectors) as loop:
            given, found = (
                builder.gep(_pointer(builder, each, kind), [loop.index])
                for each in (source, target)
            )
            index = builder.load(given, align=1)
            low, high = (
                _call(builder, _PERMUTE_BYTES, kind, quarters[n], index, quarters[n + 1])
                for n in (0, 2)
            )
            is_high = builder.icmp_signed("<", index, kind(None))
            builder.store(builder.select(is_high, high, low), found, align=1)
        return builder.mul(vectors, count.type(kind.count))

    return types.intp(types.intp, types.intp, types.intp, types.intp), emit


def _listed_pairs(builder: Any, address: Any, listed: Any, places: Sequence[int]) -> Any:
    """As bytes: two words for each of the indices that lie at these `places` of a list."""
    indices = _pointer(builder, listed, _I32)
    words = _pointer(builder, address, _I32)
    pairs = ir.VectorType(_I64, len(places))(None)
    for lane, place in enumerate(places):
        at = builder.zext(builder.load(builder.gep(indices, [_I32(place)])), _I64)
        pointer = builder.bitcast(builder.gep(words, [at]), _I64.as_pointer())
        pairs = builder.insert_element(pairs, builder.load(pointer, align=1), _I32(lane))
    return builder.bitcast(pairs, ir.VectorType(_I8, 8 * len(places)))


def _weave(builder: Any, a: Any, b: Any, runs: Sequence[Sequence[int]]) -> Any:
    """These runs of bytes, from `a` and `b` in turn. Only shuffles within 16 bytes are cheap."""
    order = [half + of + n for half in (0, 16) for run in runs for of in (0, 32) for n in run]
    return _shuffle(builder, a, order, b)


def _corners_of_a_group(builder: Any, address: Any, listed: Any, first: int) -> list[Any]:
    """Pixels are fetched in the order from which no shuffle has to cross 16 bytes."""
    by_channel = [[4 * word + channel] for channel in range(4) for word in range(4)]
    red_and_green = []
    blue = []
    for pixels in ((0, 1, 4, 5), (2, 3, 6, 7)):
        upper = _listed_pairs(builder, address, listed, [first + n for n in pixels])
        lower = _listed_pairs(builder, address, listed, [LANES + first + n for n in pixels])
        red_and_green.append(_weave(builder, upper, lower, by_channel[:8]))
        blue.append(_weave(builder, upper, lower, by_channel[8:]))
    return [
        _weave(builder, red_and_green[0], red_and_green[1], [range(8)]),
        _weave(builder, red_and_green[0], red_and_green[1], [range(8, 16)]),
        _weave(builder, blue[0], blue[1], [range(8)]),
    ]


@intrinsic
def gather_corners(_: Any, address: Any, listed: Any) -> Any:
    """`listed` is the address of two vectors of indices: of upper and of lower left pixels.

    Gives red, green and blue. A lane's bytes are upper left, lower left, upper right, lower right.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low = _corners_of_a_group(builder, values[0], values[1], 0)
        high = _corners_of_a_group(builder, values[0], values[1], _GROUP)
        joined = [_shuffle(builder, a, range(4 * LANES), b) for a, b in zip(low, high, strict=True)]
        channels = [builder.bitcast(each, _INTS) for each in joined]
        return context.make_tuple(builder, signature.return_type, channels)

    return types.UniTuple(INTS, 3)(types.intp, types.intp), emit


def _whole_or_part(builder: Any, memory: Any, count: Any, access: Any, stores: bool) -> None:
    """Call `access` with `memory`, or at the end of a row with a spare that stands in for it."""
    kind = memory.type.pointee
    byte = _I8.as_pointer()
    with builder.goto_entry_block():
        spare = builder.alloca(kind)
    is_whole = builder.icmp_signed(">=", count, count.type(LANES))
    with builder.if_else(is_whole, likely=True) as (whole, part):
        with whole:
            access(memory)
        with part:
            ends = [
                builder.bitcast(p, byte) for p in ((memory, spare) if stores else (spare, memory))
            ]
            size = builder.mul(count, count.type(kind.count // LANES * kind.element.width // 8))
            memcpy = builder.module.declare_intrinsic("llvm.memcpy", [byte, byte, count.type])
            access(spare) if stores else builder.store(kind(None), spare)
            builder.call(memcpy, [*ends, size, ir.IntType(1)(0)])
            if not stores:
                access(spare)


def _part(builder: Any, memory: Any, number: int, kind: Any) -> Any:
    """The place of one of the vectors of this `kind` that lie in `memory` without gaps."""
    items = builder.bitcast(memory, kind.element.as_pointer())
    return builder.bitcast(builder.gep(items, [_I32(number * kind.count)]), kind.as_pointer())


def byte_loader(channels: int) -> Any:
    """`load(address, count)` gives up to `count` pixels of `channels` bytes, one in each lane."""
    packed, group = (ir.VectorType(_I8, channels * n) for n in (LANES, _GROUP))
    zero = group.count
    order = [n * channels + c if c < channels else zero for n in range(_GROUP) for c in range(4)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            result = builder.alloca(_INTS)

        def widen(memory: Any) -> None:
            for number in range(LANES // _GROUP):
                narrow = builder.load(_part(builder, memory, number, group), align=1)
                wide = _shuffle(builder, narrow, order, group(None))
                builder.store(wide, _part(builder, result, number, wide.type), align=1)

        _whole_or_part(builder, _pointer(builder, values[0], packed), values[1], widen, False)
        return builder.load(result)

    return intrinsic(lambda _, address, count: (INTS(types.intp, types.intp), emit))


def storer(bits: int, vectors: int = 1, items: int = 1) -> Any:
    """`store(address, vectors, count)` writes up to `count` lanes, one after the other: of each
    vector in turn, the lane's lowest `items` of `bits` each.
    """
    per_lane = 32 // bits
    split = ir.VectorType(ir.IntType(bits), per_lane * LANES)
    packed = ir.VectorType(ir.IntType(bits), LANES * vectors * items)
    order = [
        (v * LANES + n) * per_lane + i
        for n in range(LANES)
        for v in range(vectors)
        for i in range(items)
    ]
    length = len(order) if vectors * items == 1 else _GROUP * vectors * items

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, given, count = values
        parts = [
            builder.bitcast(builder.extract_value(given, v % vectors), split) for v in range(4)
        ]
        halves = [_shuffle(builder, parts[v], range(2 * split.count), parts[v + 1]) for v in (0, 2)]

        def narrow(memory: Any) -> None:
            for number in range(len(order) // length):
                woven = _shuffle(builder, halves[0], order[number * length :][:length], halves[1])
                builder.store(woven, _part(builder, memory, number, woven.type), align=1)

        _whole_or_part(builder, _pointer(builder, address, packed), count, narrow, True)

    signature = types.void(types.intp, types.UniTuple(INTS, vectors), types.intp)
    return intrinsic(lambda _, address, vectors, count: (signature, emit))
