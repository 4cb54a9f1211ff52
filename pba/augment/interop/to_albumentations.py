"""A policy's steps in albumentations 2."""

import math
from collections.abc import Iterator

from pba.augment.interop.python_file import Library, either_way, number, visible_side
from pba.policy.policy import Policy

_TRANSPOSED = '''class TransposeSquares(A.Transpose):
    """An oblong image would change its shape."""

    def __call__(self, *arguments, **data):
        height, width = data["image"].shape[:2]
        if height == width:
            return super().__call__(*arguments, **data)
        data.pop("force_apply", None)
        return data
'''
_JITTER = """def jitter(brightness=0, contrast=0, saturation=0, hue=0, p=1):
    return A.ColorJitter(brightness, contrast, saturation, hue, p=p)
"""
_STRETCH = """def stretch(p=0.5):
    return A.AutoContrast(method="pil", p=p)
"""
_JITTERS = {"Brightness": "brightness", "Color": "saturation", "Contrast": "contrast"}
_PLAIN = {"Invert": "A.InvertImg", "Equalize": "A.Equalize", "AutoContrast": "stretch"}


def _sometimes(steps: list[str], chance: float) -> Iterator[str]:
    """Each step lacks its chance and its last bracket."""
    if len(steps) == 1:
        yield f"{steps[0]}, p={number(chance)})"
    elif steps:
        yield f"A.Sequential([{', '.join(step + ', p=1)' for step in steps)}], p={number(chance)})"


def _affine(arguments: str, is_reflected: bool = False, is_smooth: bool = False) -> str:
    if not is_smooth:
        arguments += ", interpolation=cv2.INTER_NEAREST"
    return (
        f"A.Affine({arguments}, {'border_mode=cv2.BORDER_REFLECT' if is_reflected else 'fill=FILL'}"
    )


def _dropout(side: float) -> str:
    share = number(min(0.999, visible_side(side)))  # it takes 1 for one pixel
    return f"A.CoarseDropout((1, 1), ({share}, {share}), ({share}, {share}), fill=FILL"


class Albumentations(Library):
    IMPORTS = "import albumentations as A\nimport cv2"
    USAGE = (
        "It takes image=, a uint8 RGB array, and maybe mask=. For boxes, compose it anew:\n"
        "A.Compose(transform(epoch).transforms, bbox_params=...)."
    )
    COMPOSE = "A.Compose"
    HELPERS = {"TransposeSquares(": _TRANSPOSED, "jitter(": _JITTER, "stretch(": _STRETCH}

    def before_slots(self, policy: Policy) -> Iterator[str]:
        for name in ("stain", "defocus", "motion_blur"):  # its own are in pixels, or other stains
            if policy.level(name):
                self.lacks(name)
        if policy.gamma:
            limits = f"({number(100 / (1 + policy.gamma))}, {number(100 * (1 + policy.gamma))})"
            yield from _sometimes([f"A.RandomGamma({limits}"], policy.share)
        if policy.jpeg:
            qualities = f"quality_range=({round(100 - 95 * policy.jpeg)}, 100)"
            yield from _sometimes([f"A.ImageCompression({qualities}"], policy.share)
        jitters = ("brightness", "contrast", "saturation", "hue")
        amounts = [f"{name}={number(policy.level(name))}" for name in jitters if policy.level(name)]
        colour = [f"jitter({', '.join(amounts)}"] if amounts else []
        if policy.tint:
            self.differs("tint changes green too, and so is gentler.")
            factors = either_way(2 / 3 * policy.tint, 1)
            colour.append(f"A.MultiplicativeNoise({factors}, per_channel=True")
        yield from _sometimes(colour, policy.share)
        if policy.channel_order:  # one of its six orders changes nothing
            yield f"A.ChannelShuffle(p={number(min(1, 1.2 * policy.channel_order))})"
        if policy.grey:
            yield f"A.ToGray(p={number(policy.grey)})"
        if policy.invert:
            yield f"A.InvertImg(p={number(policy.invert)})"
        yield from self._geometry(policy)
        detail = []
        if policy.blur:
            detail.append(f"A.GaussianBlur((3, 3), (0.1, {number(0.35 + 0.5 * policy.blur)})")
        if policy.noise:
            detail.append(f"A.GaussNoise((0, {number(policy.noise)})")
        yield from _sometimes(detail, policy.share)

    def _geometry(self, policy: Policy) -> Iterator[str]:
        if policy.zoom < 1:
            self.differs(
                "zoom crops each edge on its own. With a known size, use RandomResizedCrop."
            )
            yield f"A.CropAndPad(percent=({number((math.sqrt(policy.zoom) - 1) / 2)}, 0))"
        arguments = []
        if policy.rotate:
            arguments.append(f"rotate={either_way(policy.rotate)}")
        if policy.scale:
            limits = f"({number(1 / (1 + policy.scale))}, {number(1 + policy.scale)})"
            arguments.append(f"scale={limits}, keep_ratio=True, balanced_scale=True")
        if policy.shear:
            arguments.append(f"shear={either_way(math.degrees(math.atan(policy.shear)))}")
        if arguments and policy.ellipse:
            arguments.append('rotate_method="ellipse"')
        steps = [_affine(", ".join(arguments), policy.reflect, is_smooth=True)] if arguments else []
        if policy.shrink:
            limits = f"({number(1 - policy.shrink)}, 1)"
            steps.append(
                _affine(f"scale={limits}, keep_ratio=False", policy.reflect, is_smooth=True)
            )
        yield from _sometimes(steps, policy.share)

    def operation(self, name: str, level: int, chance: float) -> str | None:
        p = f"p={number(min(1, chance))}"
        factor = 0.1 + 0.18 * level
        if name in _PLAIN:
            return f"{_PLAIN[name]}({p})"
        if name in _JITTERS:
            return f"jitter({_JITTERS[name]}=({number(factor)}, {number(factor)}), {p})"
        if name == "Posterize":
            return f"A.Posterize({4 - level * 4 // 10}, {p})"
        if name == "Sharpness":
            self.differs("Sharpness uses other filters.")
            if factor < 1:
                return f"A.GaussianBlur((3, 3), {either_way(0, 0.35 + 0.4 * (1 - factor))}, {p})"
            return f"A.Sharpen({either_way(0, (factor - 1) / 13)}, (1, 1), {p})"
        if not level:
            return None  # at which the others change nothing
        if name == "Solarize":
            return f"A.Solarize({either_way(0, 1 - level / 10)}, {p})"
        if name == "Cutout":
            return f"{_dropout(level / 16)}, {p})"
        amount = level / 32
        if name.startswith("Shear"):
            amount = math.degrees(math.atan(0.03 * level))
        if name == "Rotate":
            amount = 3 * level
        steps = [_moved(name, either_way(0, sign * amount), "percent") for sign in (1, -1)]
        return f"A.OneOf([{', '.join(step + ')' for step in steps)}], {p})"

    def trivial(self, names: list[str], chance: float) -> str:
        if "Sharpness" in names:
            self.differs("Sharpness uses other filters.")
        lines = "".join(f"    {step},\n" for step in ["A.NoOp(p=0.5)", *map(_in_full, names)])
        return f"A.OneOf([  # TrivialAugment\n{lines}], p={number(chance)})"

    def after_slots(self, policy: Policy) -> Iterator[str]:
        if policy.shift:
            limits = either_way(policy.shift)
            shift = f'translate_percent={{"x": {limits}, "y": {limits}}}'
            yield f"{_affine(shift, policy.reflect)}, p=1)"
        if policy.mirror:
            yield "A.HorizontalFlip()"
        if policy.turn:
            yield "A.VerticalFlip()"
            yield "TransposeSquares()"
        if policy.cutout:
            yield f"{_dropout(policy.cutout)}, p=1)"


def _moved(name: str, limits: str, unit: str) -> str:
    if name == "Rotate":
        return _affine(f"rotate={limits}")
    own, other = ("x", "y") if name.endswith("X") else ("y", "x")
    keyword = "shear" if name.startswith("Shear") else f"translate_{unit}"
    return _affine(f'{keyword}={{"{own}": {limits}, "{other}": 0}}')


def _in_full(name: str) -> str:
    """Over TrivialAugment's range. All have the chance 0.5, which OneOf takes for their weight."""
    if name in _PLAIN:
        return f"{_PLAIN[name]}()"
    if name in _JITTERS:
        return f"jitter({_JITTERS[name]}=0.99, p=0.5)"
    others = {
        "Sharpness": "A.Sharpen((0, 0.08), (1, 1))",
        "Posterize": "A.Posterize((2, 7))",
        "Solarize": "A.Solarize((0, 1))",
    }
    most = {"Rotate": 135, "ShearX": 45, "ShearY": 45}.get(name, 32)
    return others.get(name) or f"{_moved(name, either_way(most), 'px')})"
