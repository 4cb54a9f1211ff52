"""Whether a trained model does any better than one that never looks at the image."""

from pba.data.catalog import Catalog

_MARGIN = 0.03  # of the constant answer's error; so small a lead may be luck


def failure_to_learn(
    catalog: Catalog, split: str, error: float, balanced_error: float
) -> str | None:
    """In words. With rare classes, a useful model may be ahead in its balanced error alone."""
    task = catalog.task
    targets = catalog.targets_of(split)
    constant = task.constant_error(targets, "accuracy")
    if not constant or error < (1 - _MARGIN) * constant:
        return None
    if task.HAS_ACCURACY:
        balanced = task.constant_error(targets, "balanced-accuracy")
        if balanced and balanced_error < (1 - 3 * _MARGIN) * balanced:
            return None
    return (
        f"The model is no better than always giving the commonest answer: its {split} error is "
        f"{task.shown(error)}, and that answer's is {task.shown(constant)}. So nothing can be said "
        "of augmentation. Look at the labels with `pba check DATA --out sheet.png`, or try more "
        "--epochs, a larger --image-size or --pretrained."
    )
