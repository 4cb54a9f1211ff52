"""A policy's steps in torchvision.transforms.v2."""

import math
from collections.abc import Iterator

from pba.augment.interop.python_file import Library, colour_rows, either_way, number
from pba.policy.operations import OPERATIONS
from pba.policy.policy import Policy

_REFLECTED = '''class Reflected(torch.nn.Module):
    """Shows the image's reflection where `inner` would uncover its border.

    With boxes or points it does not, since a reflected object would have no label.
    """

    def __init__(self, inner, shift=0):
        super().__init__()
        self.inner = inner
        self.shift = shift

    def forward(self, *inputs):
        if has_coordinates(inputs):
            plain = affine(0, (self.shift, self.shift)) if self.shift else self.inner
            return plain(*inputs)
        height, width = v2.functional.get_size(first_of(inputs))
        pad = v2.Pad((width // 2, height // 2), padding_mode="reflect")
        return v2.Compose([pad, self.inner, v2.CenterCrop((height, width))])(*inputs)
'''
_TRANSPOSED = '''class TransposeSquares(torch.nn.Module):
    """Transposes half of the images, if they are square."""

    def forward(self, *inputs):
        height, width = v2.functional.get_size(first_of(inputs))
        transpose = [v2.RandomRotation((90, 90)), v2.RandomVerticalFlip(1)]
        return v2.RandomApply(transpose, 0.5 if height == width else 0)(*inputs)
'''
_CUTOUT = '''class Cutout(v2.Transform):
    """Fills a square of `share` of the shorter side, which may hang over the edge."""

    def __init__(self, share):
        super().__init__()
        self.share = share

    def make_params(self, inputs):
        sides = v2.query_size(inputs)
        length = round(self.share * min(sides))
        starts = [int(torch.randint(side, ())) - length // 2 for side in sides]
        return {"window": [slice(max(0, start), start + length) for start in starts]}

    def transform(self, image, params):
        if isinstance(image, tv_tensors.Image):
            image = image.clone()
            image[(..., *params["window"])] = torch.tensor(FILL).view(3, 1, 1)
        return image
'''
_JPEG = """def jpeg(least_quality):
    def compressed(image):
        file = io.BytesIO()
        quality = int(torch.randint(least_quality, 101, ()))
        v2.functional.to_pil_image(image).save(file, "JPEG", quality=quality)
        return v2.functional.to_image(Image.open(file))

    return v2.Lambda(compressed, tv_tensors.Image)
"""
_BORROW = """def borrow(matrices):
    def recoloured(image):
        matrix = torch.tensor(matrices[int(torch.randint(len(matrices), ()))])
        mixed = torch.einsum("oc,chw->ohw", matrix[:, :3], image.float()) + matrix[:, 3:, None]
        return tv_tensors.Image(mixed.round().clamp(0, 255).byte())

    return v2.Lambda(recoloured, tv_tensors.Image)
"""
_DEFOCUS = """def defocus(most):
    def blurred(image):
        radius = most * torch.rand(()) * min(image.shape[1:])
        reach = int(radius.ceil())
        steps = torch.arange(-reach, reach + 1.0)
        disc = (radius + 1 - steps[:, None].hypot(steps)).clamp(0, 1)
        framed = torch.nn.functional.pad(image.float(), [reach] * 4, "replicate")
        sums = torch.conv2d(framed[:, None], disc[None, None])[:, 0]
        return tv_tensors.Image((sums / disc.sum()).round().byte())

    return v2.Lambda(blurred, tv_tensors.Image)
"""
_VIGNETTING = """def vignetting(most):
    def dimmed(image):
        ys, xs = (torch.arange(side) - (side - 1) / 2 for side in image.shape[1:])
        squares = ys[:, None] ** 2 + xs**2
        light = (1 - most * torch.rand(()) * squares / (squares.max() or 1)).clamp(min=0)
        return tv_tensors.Image((image * light).round().byte())

    return v2.Lambda(dimmed, tv_tensors.Image)
"""
_AFFINE = """def affine(*arguments, **options):
    return v2.RandomAffine(*arguments, fill={tv_tensors.Mask: MASK_FILL, "others": FILL}, **options)
"""
_HAS_COORDINATES = """def has_coordinates(inputs):
    if isinstance(inputs, (list, tuple, dict)):
        return any(map(has_coordinates, inputs.values() if isinstance(inputs, dict) else inputs))
    return type(inputs).__name__ in ("BoundingBoxes", "KeyPoints")
"""
_FIRST_OF = """def first_of(inputs):
    if isinstance(inputs, dict):
        inputs = [value for value in inputs.values() if isinstance(value, tv_tensors.Image)]
    return first_of(inputs[0]) if isinstance(inputs, (list, tuple)) else inputs
"""
_JITTERS = {"Brightness": "brightness", "Color": "saturation", "Contrast": "contrast"}
_PLAIN = {
    "Invert": "v2.RandomInvert",
    "Equalize": "v2.RandomEqualize",
    "AutoContrast": "v2.RandomAutocontrast",
}


def _sometimes(steps: list[str], chance: float) -> Iterator[str]:
    if steps and chance >= 1:
        yield from steps
    elif steps and chance:
        yield f"v2.RandomApply([{', '.join(steps)}], p={number(chance)})"


def _affine(arguments: str, is_reflected: bool = False, is_smooth: bool = False) -> str:
    if is_smooth:
        arguments += ", interpolation=v2.InterpolationMode.BILINEAR"
    return f"Reflected(affine({arguments}))" if is_reflected else f"affine({arguments})"


def _one_of(steps: list[str]) -> str:
    return f"v2.RandomChoice([{', '.join(steps)}])"


class Torchvision(Library):
    IMPORTS = (
        "import io\n\nimport torch\nfrom PIL import Image\nfrom torchvision import tv_tensors\n"
        "from torchvision.transforms import v2"
    )
    USAGE = "It takes an RGB PIL image or uint8 tensor, and gives a uint8 tensor of the same size."
    COMPOSE = "v2.Compose"
    HELPERS = {
        "Reflected(": _REFLECTED,
        "TransposeSquares(": _TRANSPOSED,
        "Cutout(": _CUTOUT,
        "defocus(": _DEFOCUS,
        "vignetting(": _VIGNETTING,
        "jpeg(": _JPEG,
        "borrow(": _BORROW,
        "affine(": _AFFINE,
        "has_coordinates(": _HAS_COORDINATES,
        "first_of(": _FIRST_OF,
    }

    def before_slots(self, policy: Policy) -> Iterator[str]:
        yield "v2.ToImage()"
        for name in ("stain", "motion_blur", "gamma", "tint", "ellipse"):
            if policy.level(name):
                self.lacks(name)
        for name in ("defocus", "vignetting"):
            if policy.level(name):
                yield from _sometimes([f"{name}({number(policy.level(name))})"], policy.share)
        if policy.jpeg:
            yield from _sometimes([f"jpeg({round(100 - 95 * policy.jpeg)})"], policy.share)
        if policy.borrow:
            yield from _sometimes([f"borrow({colour_rows(policy)})"], policy.borrow)
        jitters = ("brightness", "contrast", "saturation", "hue")
        amounts = [f"{name}={number(policy.level(name))}" for name in jitters if policy.level(name)]
        if amounts:
            yield from _sometimes([f"v2.ColorJitter({', '.join(amounts)})"], policy.share)
        # One of its six orders changes nothing.
        yield from _sometimes(["v2.RandomChannelPermutation()"], 1.2 * policy.channel_order)
        if policy.grey:
            yield f"v2.RandomGrayscale({number(policy.grey)})"
        if policy.invert:
            yield f"v2.RandomInvert({number(policy.invert)})"
        yield from self._geometry(policy)
        detail = []
        if policy.blur:
            detail.append(f"v2.GaussianBlur(3, (0.1, {number(0.35 + 0.5 * policy.blur)}))")
        if policy.noise:
            self.differs("noise has one deviation, and not a range of them.")
            detail.append(f"v2.GaussianNoise(sigma={number(policy.noise / math.sqrt(3))})")
        yield from _sometimes(detail, policy.share)

    def _geometry(self, policy: Policy) -> Iterator[str]:
        if policy.zoom < 1:
            self.differs("zoom enlarges the middle. With a known size, use RandomResizedCrop.")
            usual_area = (1 + policy.zoom) / 2
            yield _affine(f"0, scale=(1, {number(2 / math.sqrt(usual_area) - 1)})", is_smooth=True)
        if policy.shrink:
            self.differs("shrink narrows the width and the height alike.")
        if not (policy.rotate or policy.scale or policy.shrink or policy.shear):
            return
        arguments = number(policy.rotate)
        if policy.scale or policy.shrink:
            least = (1 - policy.shrink) / (1 + policy.scale)
            arguments += f", scale=({number(least)}, {number(1 + policy.scale)})"
        if policy.shear:
            arguments += f", shear={either_way(math.degrees(math.atan(policy.shear)))} * 2"
        yield from _sometimes([_affine(arguments, policy.reflect, is_smooth=True)], policy.share)

    def operation(self, name: str, level: int, chance: float) -> str | None:
        p = number(min(1, chance))
        factor = number(0.1 + 0.18 * level)
        if name in _PLAIN:
            return f"{_PLAIN[name]}({p})"
        if name == "Sharpness":
            return f"v2.RandomAdjustSharpness({factor}, {p})"
        if name == "Posterize":
            return f"v2.RandomPosterize({4 - level * 4 // 10}, {p})"
        if name in _JITTERS:
            step = f"v2.ColorJitter({_JITTERS[name]}=({factor}, {factor}))"
        elif not level:
            return None  # at which the others change nothing
        elif name == "Solarize":
            return f"v2.RandomSolarize({256 - level * 256 // 10}, {p})"
        elif name == "Cutout":
            step = f"Cutout({number(level / 16)})"
        elif name.startswith("Translate"):
            self.differs("TranslateX and TranslateY draw up to twice their distance.")
            step = _moved(name, 0, level / 16)
        else:
            amount = 3 * level if name == "Rotate" else math.degrees(math.atan(0.03 * level))
            step = _one_of([_moved(name, sign * amount, sign * amount) for sign in (1, -1)])
        return next(_sometimes([step], chance))

    def trivial(self, names: list[str], chance: float) -> str:
        step = "v2.TrivialAugmentWide(fill=FILL)"
        self.differs("TrivialAugment takes images alone, and no masks or boxes.")
        if len(names) < sum(bool(operation.trivial) for operation in OPERATIONS.values()):
            self.differs("Without some operations, TrivialAugment is a choice among fixed ranges.")
            lines = "".join(f"    {each},\n" for each in ["v2.Identity()", *map(_in_full, names)])
            step = f"v2.RandomChoice([\n{lines}])"
        return next(_sometimes([step], chance))

    def after_slots(self, policy: Policy) -> Iterator[str]:
        shift = number(policy.shift)
        if policy.shift and policy.reflect:
            half = number(policy.shift / 2)  # of twice the side
            yield f"Reflected(affine(0, ({half}, {half})), {shift})"
        elif policy.shift:
            yield f"affine(0, ({shift}, {shift}))"
        if policy.mirror:
            yield "v2.RandomHorizontalFlip()"
        if policy.turn:
            yield "v2.RandomVerticalFlip()"
            yield "TransposeSquares()"
        if policy.cutout:
            yield f"Cutout({number(policy.cutout)})"


def _moved(name: str, low: float, high: float) -> str:
    """By an amount from `low` to `high`; a translation goes either way."""
    limits = f"{number(low)}, {number(high)}"
    return _affine(
        {
            "Rotate": f"({limits})",
            "ShearX": f"0, shear=({limits}, 0, 0)",
            "ShearY": f"0, shear=(0, 0, {limits})",
            "TranslateX": f"0, translate=({number(high)}, 0)",
            "TranslateY": f"0, translate=(0, {number(high)})",
        }[name]
    )


def _in_full(name: str) -> str:
    """Over TrivialAugment's range."""
    if name in _PLAIN:
        return f"{_PLAIN[name]}(1)"
    if name in _JITTERS:
        return f"v2.ColorJitter({_JITTERS[name]}=0.99)"
    choices = {
        "Sharpness": ("v2.RandomAdjustSharpness", (0.25, 0.75, 1.25, 1.75)),
        "Posterize": ("v2.RandomPosterize", (2, 4, 6, 8)),
        "Solarize": ("v2.RandomSolarize", (32, 96, 160, 224)),
    }
    if name in choices:
        kind, values = choices[name]
        return f"v2.RandomChoice([{kind}(value, 1) for value in {values}])"
    most = {"Rotate": 135, "ShearX": 45, "ShearY": 45}.get(name, 0.5)
    return _moved(name, -most, most)
