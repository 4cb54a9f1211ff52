"""Whether a trained model does any better than one that never looks at the image."""

from pba.data.catalog import Catalog

# A lead of less than this share of the constant answer's error may be luck.
_MARGIN = 0.03
_BALANCED_MARGIN = 3 * _MARGIN


def failure_to_learn(
    catalog: Catalog, split: str, error: float, balanced_error: float
) -> str | None:
    """Says so, if the model is no better. With rare classes, a useful model may be ahead in its
    balanced error alone.
    """
    scoring = catalog.task.scoring
    constant = scoring.constant_scores(catalog.targets_of(split))
    if not constant.get("error") or error < (1 - _MARGIN) * constant["error"]:
        return None
    if balanced_error < (1 - _BALANCED_MARGIN) * constant.get("balanced_error", 0):
        return None
    return (
        f"The model is no better than always giving the commonest answer: its {split} error is "
        f"{scoring.shown(error)}, and that answer's is {scoring.shown(constant['error'])}. So "
        "nothing can be said of augmentation. Look at the labels with "
        "`pba check DATA --out sheet.png`, or try more --epochs, a larger --image-size or "
        "--pretrained."
    )
