"""A policy's steps in albumentations 2."""

import math
from collections.abc import Iterator

from pba.augment.interop.python_file import Library, colour_rows, either_way, number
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
_COMPOSE = '''class Compose(A.Compose):
    """A DataLoader's workers would otherwise all draw the same, and again in every epoch."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.process = os.getpid()

    def __call__(self, *arguments, **data):
        if self.process != os.getpid():
            self.process = os.getpid()
            seed = random.getrandbits(32)  # which a DataLoader seeds for each worker
            self.set_random_state(np.random.default_rng(seed), random.Random(seed))
        return super().__call__(*arguments, **data)
'''
_AFFINE = '''class Affine(A.Affine):
    """With boxes or points it does not reflect, since a reflected object would have no label."""

    def __init__(self, reflect=False, **options):
        super().__init__(fill=FILL, fill_mask=MASK_FILL, **options)
        self.reflect = reflect

    def __call__(self, *arguments, **data):
        reflects = self.reflect and "bboxes" not in data and "keypoints" not in data
        self.border_mode = cv2.BORDER_REFLECT if reflects else cv2.BORDER_CONSTANT
        return super().__call__(*arguments, **data)
'''
_CUTOUT = '''class Cutout(A.ImageOnlyTransform):
    """Fills a square of `share` of the shorter side, which may hang over the edge."""

    def __init__(self, share, p=1):
        super().__init__(p=p)
        self.share = share

    def get_params_dependent_on_data(self, params, data):
        sides = params["shape"][:2]
        length = round(self.share * min(sides))
        starts = [self.py_random.randrange(side) - length // 2 for side in sides]
        return {"window": tuple(slice(max(0, start), start + length) for start in starts)}

    def apply(self, image, window, **params):
        image = image.copy()
        image[window] = FILL
        return image
'''
_BORROW = '''class Borrow(A.ImageOnlyTransform):
    """Gives an image the colours of another site."""

    def __init__(self, matrices, p=1):
        super().__init__(p=p)
        self.matrices = matrices

    def get_params(self):
        return {"matrix": np.array(self.py_random.choice(self.matrices))}

    def apply(self, image, matrix, **params):
        return cv2.transform(image, matrix)
'''
_LENS = '''class Lens(A.ImageOnlyTransform):
    """Does `effect` to an image, by any amount up to `most`."""

    def __init__(self, effect, most, p=1):
        super().__init__(p=p)
        self.effect = effect
        self.most = most

    def get_params(self):
        return {"amount": self.py_random.uniform(0, self.most)}

    def apply(self, image, amount, **params):
        return self.effect(image, amount).reshape(image.shape)
'''
_DEFOCUS = """def defocus(image, share_of_the_side):
    radius = share_of_the_side * min(image.shape[:2])
    steps = np.arange(-np.ceil(radius), np.ceil(radius) + 1)
    disc = (radius + 1 - np.hypot(steps[:, None], steps)).clip(0, 1)
    return cv2.filter2D(image, -1, disc / disc.sum(), borderType=cv2.BORDER_REPLICATE)
"""
_VIGNETTING = """def vignetting(image, loss):
    ys, xs = (np.arange(side) - (side - 1) / 2 for side in image.shape[:2])
    squares = ys[:, None] ** 2 + xs**2
    light = (1 - loss * squares / (squares.max() or 1)).clip(min=0)
    return (np.atleast_3d(image) * light[..., None]).astype(image.dtype)
"""
_GAMMA = '''def gamma(most, p=1):
    """It brightens as often as it darkens."""
    halves = [A.RandomGamma((100 / most, 100)), A.RandomGamma((100, 100 * most))]
    return A.OneOf(halves, p=p)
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
    return f"Affine({arguments}{', reflect=True' * is_reflected}"


class Albumentations(Library):
    IMPORTS = (
        "import os\nimport random\n\nimport albumentations as A\nimport cv2\nimport numpy as np"
    )
    USAGE = (
        "It takes image=, a uint8 RGB array, and maybe mask=. For boxes, use this file's Compose:\n"
        "Compose(transform(epoch).transforms, bbox_params=...)."
    )
    COMPOSE = "Compose"
    HELPERS = {
        "Compose(": _COMPOSE,
        "Affine(": _AFFINE,
        "Cutout(": _CUTOUT,
        "TransposeSquares(": _TRANSPOSED,
        "Borrow(": _BORROW,
        "Lens(": _LENS,
        "Lens(defocus": _DEFOCUS,
        "Lens(vignetting": _VIGNETTING,
        "gamma(": _GAMMA,
        "jitter(": _JITTER,
        "stretch(": _STRETCH,
    }

    def before_slots(self, policy: Policy) -> Iterator[str]:
        for name in ("stain", "motion_blur"):  # its own are other stains, and in pixels
            if policy.level(name):
                self.lacks(name)
        for name in ("defocus", "vignetting"):
            if policy.level(name):
                yield from _sometimes([f"Lens({name}, {number(policy.level(name))}"], policy.share)
        if policy.gamma:
            yield from _sometimes([f"gamma({number(1 + policy.gamma)}"], policy.share)
        if policy.jpeg:
            qualities = f"quality_range=({round(100 - 95 * policy.jpeg)}, 100)"
            yield from _sometimes([f"A.ImageCompression({qualities}"], policy.share)
        if policy.borrow:
            yield from _sometimes([f"Borrow({colour_rows(policy)}"], policy.borrow)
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
            return f"Cutout({number(level / 16)}, {p})"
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
            yield f"Cutout({number(policy.cutout)})"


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
