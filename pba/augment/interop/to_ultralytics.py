"""A schedule as the settings of ultralytics' trainer, which has one policy for all epochs."""

import math

import yaml

from pba.augment.interop.python_file import MARK, Ported
from pba.policy.schedule import Schedule
from pba.policy.strength import is_clean

_EXPRESSED = {
    "hue", "saturation", "brightness", "rotate", "shift", "scale", "shear", "mirror", "turn",
    "mosaic", "channel_order",
}  # fmt: skip
_OFF = ("perspective", "mixup", "cutmix", "copy_paste", "erasing")


def settings_file(schedule: Schedule) -> Ported:
    spans = schedule.spans()
    # A searched schedule begins and ends clean, and either end may be its longest stage.
    middle = [span for span in spans if not is_clean(span[2])]
    has_a_middle = sum(end - begin for begin, end, _ in middle) >= schedule.epochs / 3
    start, stop, policy = max(middle if has_a_middle else spans, key=lambda span: span[1] - span[0])
    mosaics = [span for span in spans if span[2].mosaic]
    last_mosaic = mosaics[-1][1] if mosaics else schedule.epochs
    mosaic = max(mosaics, key=lambda span: span[1] - span[0])[2].mosaic if mosaics else 0.0
    share = policy.share  # it changes every image, so the strengths are cut to the same mean
    settings = {
        "hsv_h": policy.hue * share,
        "hsv_s": policy.saturation * share,
        "hsv_v": policy.brightness * share,
        "degrees": policy.rotate * share,
        "translate": policy.shift,
        "scale": policy.scale / (1 + policy.scale) * share,  # so that it shrinks as far as ours
        "shear": math.degrees(math.atan(policy.shear)) * share,
        "fliplr": 0.5 * policy.mirror,
        "flipud": 0.5 * policy.turn,
        "bgr": policy.channel_order,
        "mosaic": mosaic,
        **dict.fromkeys(_OFF, 0.0),
    }
    document: dict[str, object] = {name: round(value, 4) for name, value in settings.items()}
    document["close_mosaic"] = schedule.epochs - last_mosaic
    document["auto_augment"] = None
    if len(spans) > 1:
        document["epochs"] = schedule.epochs

    left_out = [name for name in policy.in_use() if name not in _EXPRESSED]
    left_out += dict.fromkeys(slot.operation for slot in policy.slots if slot.probability)
    differences = [f"{name} is left out." for name in left_out]
    if any(each.with_level("mosaic", policy.mosaic) != policy for _, _, each in spans):
        differences.append(f"The policy of epochs {start} to {stop - 1} holds for all epochs.")
    if any(each.mosaic != mosaic for _, end, each in spans if end <= last_mosaic):
        differences.append(f"mosaic is {mosaic:g} in all epochs before {last_mosaic}.")
    if policy.scale:
        most = 1 + settings["scale"]
        differences.append(f"scale enlarges up to {most:.2f} times, not {1 + policy.scale:.2f}.")
    if share < 1 and any(
        settings[name] for name in ("hsv_h", "hsv_s", "hsv_v", "degrees", "scale", "shear")
    ):
        differences.append(
            f"Colour and geometry act on every image, at {share:.0%} of the strength."
        )
    if policy.turn:
        differences.append("turn only flips upside down.")
    if policy.channel_order:
        differences.append("channel_order only swaps red and blue.")
    comments = [
        MARK,
        "# Use it as: yolo train cfg=THIS_FILE data=... model=...",
        "# It is for boxes: `yolo classify` gives these settings other meanings.",
        "# close_mosaic counts epochs, so scale it if you change `epochs`.",
        "# Up to ultralytics 8.3.78, hsv_h multiplies the hue and does not turn it.",
    ]
    if differences:
        comments += ["# Where this differs from the schedule:", *(f"# - {d}" for d in differences)]
    return Ported("\n".join([*comments, yaml.safe_dump(document, sort_keys=False)]), differences)
