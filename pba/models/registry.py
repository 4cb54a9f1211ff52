"""From a --model name to a network."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pba.core.advice import user_code
from pba.core.errors import PBAError
from pba.core.importing import imported
from pba.core.setting_types import TIMM_FOLDER, USE_A_PROGRAM, is_lightning_module
from pba.core.wording import suggest
from pba.models import dense, detector
from pba.models.compact import compact, compact_narrow
from pba.models.shake import pyramidnet, shake_shake
from pba.models.wide_resnet import wide_resnet


class Outputs(Enum):
    """What a network gives a row of scores for. Messages call it by its value."""

    EACH_IMAGE = "classes, tags or numbers"
    EACH_PIXEL = "segmentation"
    EACH_STEP = "text"  # from left to right
    EACH_CELL = "detection"  # of a grid over the image, with a box


class Family(NamedTuple):
    example: str
    pattern: str  # its groups are passed to `build` as integers, after the number of classes
    build: Callable[..., nn.Module]
    stride: int
    outputs: Outputs = Outputs.EACH_IMAGE


_NARROW_UNET = partial(dense.unet, widths=(16, 32, 48, 64))
_NARROW_DETECTOR = partial(detector.detector, widths=(8, 16, 48, 64, 96), width=48)
FAMILIES = (
    Family("compact", "compact", compact, 8),
    Family("compact-narrow", "compact-narrow", compact_narrow, 8),
    Family("wrn-28-10", r"wrn-(10|16|22|28|34|40|46|52)-([1-9]|1\d|20)", wide_resnet, 4),
    Family("shake-shake-96", r"shake-shake-([2-9]|[1-9]\d{1,2})", shake_shake, 4),
    Family("pyramidnet-272", "pyramidnet-272", pyramidnet, 4),
    Family("unet", "unet", dense.unet, 16, Outputs.EACH_PIXEL),
    Family("unet-narrow", "unet-narrow", _NARROW_UNET, 16, Outputs.EACH_PIXEL),
    Family("ctc", "ctc", dense.ctc, 8, Outputs.EACH_STEP),
    Family("ctc-narrow", "ctc-narrow", partial(dense.ctc, width=16), 8, Outputs.EACH_STEP),
    Family("detector", "detector", detector.detector, 32, Outputs.EACH_CELL),
    Family("detector-narrow", "detector-narrow", _NARROW_DETECTOR, 32, Outputs.EACH_CELL),
)
_FOREIGN_STRIDE = 32
_TEXT_STRIDE = 8


Normalisation = tuple[tuple[float, ...], tuple[float, ...]]  # means and deviations


class Pretrained(NamedTuple):
    """Weights without the classifier, and the input that they were trained on."""

    weights: dict[str, Tensor]
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None


def model_stride(name: str) -> int:
    if ":" in name:
        return _FOREIGN_STRIDE
    family, _ = _family(name)
    return family.stride


def is_custom(name: str) -> bool:
    return ":" in name and not name.startswith("timm:")


def build_model(
    name: str,
    classes: int,
    size: tuple[int, int] | None,
    outputs: Outputs = Outputs.EACH_IMAGE,
    channels: int = 3,
) -> nn.Module:
    """A network with fresh weights, for images of `size` (None: of any size)."""
    if ":" in name:
        return _foreign_model(name, classes, size, outputs, channels, pretrained=False)
    family, numbers = _family(name)
    if family.outputs != outputs:
        fitting = ", ".join(other.example for other in FAMILIES if other.outputs == outputs)
        raise PBAError(
            f"--model {name} does not suit {outputs.value}. Choose from: {fitting}, timm:NAME and "
            "package.module:factory."
        )
    model = family.build(classes, *numbers)
    if channels != 3:
        first = _first_convolution(model)
        assert first
        first.in_channels = channels
        first.weight = nn.Parameter(torch.empty(first.out_channels, channels, *first.kernel_size))
        first.reset_parameters()
    return model


def _first_convolution(model: nn.Module) -> nn.Conv2d | None:
    return next((each for each in model.modules() if isinstance(each, nn.Conv2d)), None)


def _grey_as_rgb(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    images, *others = inputs
    if isinstance(images, Tensor):
        return images.expand(-1, 3, -1, -1), *others
    return [image.expand(3, -1, -1) for image in images], *others  # as a detector takes them


def materialised(model: nn.Module, size: tuple[int, int] | None, channels: int) -> nn.Module:
    """Readies the user's network. Lazy layers get their weights from the first batch they see."""
    first = _first_convolution(model)
    if channels == 1 and first and first.in_channels == 3:
        model.register_forward_pre_hook(_grey_as_rgb)
    if any(map(nn.parameter.is_lazy, [*model.parameters(), *model.buffers()])):
        with torch.no_grad():
            model.eval()(torch.zeros(2, channels, *(size or (64, 64))))
    return model.train()


def native_size(name: str) -> tuple[int, int] | None:
    if not name.startswith("timm:"):
        return None
    config = _timm_config(name)
    return tuple(config.input_size[1:]) if config else None


def fits_size(name: str, size: tuple[int, int]) -> bool:
    """Whether published weights load at this size. timm resamples only those of positions."""
    if not name.startswith("timm:") or not getattr(_timm_config(name), "fixed_input_size", False):
        return True
    try:
        with torch.device("meta"):
            ours, native = (_timm_model(name, each, False) for each in (size, native_size(name)))
    except PBAError:
        return False
    shapes = {key: tensor.shape for key, tensor in native.state_dict().items()}
    resampled = re.compile("pos_embed|relative_position|rel_pos")
    weights = ours.state_dict().items()
    return all(shapes.get(key) == tensor.shape or resampled.search(key) for key, tensor in weights)


def check_text_encoder(name: str, size: tuple[int, int] | None) -> None:
    """Text is read from an early stage. A plain transformer has none, and would lose its depth."""
    if name.startswith("timm:"):
        strides = _timm_model(name, size, False, features_only=True).feature_info.reduction()
        if min(strides) > _TEXT_STRIDE or len(set(strides)) == 1:
            raise PBAError(
                f"--model {name} has no early stage that is fine enough to tell letters apart. "
                "For text, give a convolutional one, such as timm:resnet18.a1_in1k."
            )


def load_pretrained(
    name: str, classes: int, size: tuple[int, int] | None, outputs: Outputs, channels: int
) -> Pretrained:
    if ":" not in name:
        raise PBAError(
            f"{name} has no pretrained weights. Use, say, --model timm:resnet18.a1_in1k."
        )
    with torch.random.fork_rng(devices=[]):  # a factory's new layers come along, and must repeat
        torch.default_generator.manual_seed(0)
        model = _foreign_model(name, classes, size, outputs, channels, pretrained=True)
    if outputs != Outputs.EACH_IMAGE and not is_custom(name):
        encoder: Any = model.encoder
        config = encoder.pretrained_cfg
        return Pretrained(encoder.state_dict(prefix="encoder."), config["mean"], config["std"])
    config = getattr(model, "pretrained_cfg", {})
    classifiers = config.get("classifier") or ()
    if isinstance(classifiers, str):
        classifiers = (classifiers,)
    prefixes = tuple(f"{layer}." for layer in classifiers)
    weights = {key: t for key, t in model.state_dict().items() if not key.startswith(prefixes)}
    return Pretrained(weights, config.get("mean"), config.get("std"))


def _family(name: str) -> tuple[Family, list[int]]:
    for family in FAMILIES:
        match = re.fullmatch(family.pattern, name.lower().replace("_", "-"))
        if match:
            return family, [int(number) for number in match.groups()]
    raise PBAError(
        f"--model {name} is unknown. {suggest(name, (family.example for family in FAMILIES))} "
        "Others are named timm:NAME or package.module:factory."
    )


def _foreign_model(
    name: str,
    classes: int,
    size: tuple[int, int] | None,
    outputs: Outputs,
    channels: int,
    pretrained: bool,
) -> nn.Module:
    if is_custom(name):
        return _custom_model(name, classes, size, channels, pretrained)
    timm_model = partial(_timm_model, name, size, pretrained, in_chans=channels)
    if outputs == Outputs.EACH_IMAGE:
        return timm_model(num_classes=classes)
    encoder = timm_model(features_only=True)
    if outputs == Outputs.EACH_PIXEL:
        return dense.UNet(encoder, encoder.feature_info.channels(), classes)
    strides = encoder.feature_info.reduction()
    if outputs == Outputs.EACH_CELL:
        return detector.Detector(encoder, encoder.feature_info.channels(), strides, 64, classes)
    # Deeper stages are too coarse to tell letters apart.
    stage = max((n for n, stride in enumerate(strides) if stride <= _TEXT_STRIDE), default=0)
    encoder = timm_model(features_only=True, out_indices=[stage])
    return dense.Recogniser(encoder, encoder.feature_info.channels()[-1], 256, classes)


def _timm_config(name: str) -> Any:
    import timm

    short = name.removeprefix("timm:").removeprefix("timm/")
    if name.startswith(TIMM_FOLDER):
        return _config_in_folder(name)
    if ":" in short:
        raise PBAError(
            f"--model {name}: name a model that timm lists, or download the repository and give "
            f"{TIMM_FOLDER}FOLDER."
        )
    if not timm.is_model(short):
        close = suggest(short, timm.list_models())
        hint = close if close.startswith("Did") else "timm.list_models() lists them."
        raise PBAError(f"--model {name}: timm has no such model. {hint}")
    try:
        return timm.models.get_pretrained_cfg(short)
    except RuntimeError as error:
        raise PBAError(f"--model {name}: {error}") from None


def _config_in_folder(name: str) -> Any:
    import timm

    try:
        with torch.device("meta"):
            config = timm.create_model(name.removeprefix("timm:")).pretrained_cfg
    except Exception as error:  # a foreign file can fail in any way
        raise PBAError(
            f"--model {name}: {str(error)[:300].rstrip('.')}. The folder must hold timm's "
            "config.json, beside the weights."
        ) from None
    defaults = vars(timm.models.PretrainedCfg())
    return SimpleNamespace(**(defaults | config))


def patch_size(name: str) -> int:
    """That of a transformer, which never sees the pixels beyond its last whole patch."""
    if name.startswith(TIMM_FOLDER):
        name = f"timm:{_timm_config(name).architecture}"
    found = re.match(r"timm:.*patch(\d+)", name)
    return int(found[1]) if found else 1


def stated_normalisation(
    name: str, model: Callable[[], nn.Module], channels: int
) -> Normalisation | None:
    """The mean and deviation that a factory gives its module as input_mean and input_std."""
    if not is_custom(name):
        return None
    with torch.random.fork_rng(devices=[]):
        built = model()
    stated = [getattr(built, key, None) for key in ("input_mean", "input_std")]
    if all(each is None for each in stated):
        return None
    with suppress(TypeError, ValueError, RuntimeError):
        count = 3 if channels == 1 else channels  # a network for RGB may be given grey
        mean, std = (torch.as_tensor(each).flatten().expand(count).tolist() for each in stated)
        if 0 <= min(mean) <= max(mean) <= 1 and 0 < min(std) <= max(std) <= 1:
            return tuple(mean), tuple(std)
    raise PBAError(
        f"--model {name}: give both input_mean and input_std, as one number or one for each "
        "channel, for pixels from 0 to 1."
    )


def published_normalisation(name: str) -> Normalisation | None:
    config = _timm_config(name) if name.startswith("timm:") else None
    return (tuple(config.mean), tuple(config.std)) if config else None


def _timm_model(name: str, size: tuple[int, int] | None, pretrained: bool, **options: Any) -> Any:
    import timm

    if getattr(_timm_config(name), "fixed_input_size", False):
        if size is None:
            raise PBAError(
                f"--model {name} takes one size only. Use --resize crop, pad or stretch."
            )
        options["img_size"] = size
    short = name.removeprefix("timm:").removeprefix("timm/")
    try:
        return timm.create_model(short, pretrained=pretrained, **options)
    except Exception as error:  # the hub's client raises many types
        is_local = name.startswith(TIMM_FOLDER)
        remedy = "Check that folder." if is_local else "Check the connection to huggingface.co."
        if not pretrained or "size mismatch" in str(error):
            remedy = f"Give its own --image-size, {'x'.join(map(str, native_size(name) or ()))}."
        raise PBAError(f"Cannot load --model {name}: {str(error)[:300]} {remedy}") from None


def _custom_model(
    name: str, classes: int, size: tuple[int, int] | None, channels: int, pretrained: bool
) -> nn.Module:
    """Call `factory(num_classes)`, with `pretrained` if that is asked for, and any `in_chans`."""
    arguments = "num_classes and pretrained" if pretrained else "num_classes"
    with user_code(f"--model {name}", f"It must take {arguments}."):
        factory = imported(name, "--model")
        _refuse_lightning(name, factory)
        parameters = inspect.signature(factory).parameters.values()
        by_name = any(p.name == "num_classes" or p.kind == p.VAR_KEYWORD for p in parameters)
        options: dict[str, Any] = {"pretrained": True} if pretrained else {}
        options |= {p.name: channels for p in parameters if p.name in ("in_chans", "in_channels")}
        model = factory(num_classes=classes, **options) if by_name else factory(classes, **options)
        if not isinstance(model, nn.Module):
            raise PBAError(f"--model {name} must return an nn.Module, not {type(model).__name__}.")
        _refuse_lightning(name, model)
        return materialised(model, size, channels)


def _refuse_lightning(name: str, value: Any) -> None:
    if is_lightning_module(value):
        raise PBAError(f"--model {name}: {USE_A_PROGRAM}.")
