"""Population Based Augmentation: search a folder of images for its augmentation schedule.

Names load on first use, so `import pba` brings in neither torch nor Ray.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

_HOMES = {
    "Augment": "augment.module",
    "Batch": "images",
    "CompareConfig": "core.settings",
    "CompareResult": "runs.results",
    "EvaluateResult": "runs.results",
    "ImageDataset": "data.dataset",
    "PBAError": "core.errors",
    "Policy": "policy.policy",
    "Schedule": "policy.schedule",
    "ScreenConfig": "core.settings",
    "ScreenResult": "runs.results",
    "SearchConfig": "core.settings",
    "SearchResult": "runs.results",
    "Task": "tasks.task",
    "TrainConfig": "core.settings",
    "TrainResult": "runs.results",
    "Trial": "training.program.trial",
    "as_operation": "augment.interop.own_operations",
    "compare": "cli.compare",
    "evaluate": "cli.evaluate",
    "export": "cli.export",
    "load_model": "training.predictor",
    "mosaic": "augment.mosaics",
    "pad_collate": "data.collate",
    "screen": "cli.screen",
    "search": "cli.search",
    "to_pil": "images",
    "to_tensor": "images",
    "train": "cli.train",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from pba.augment.interop.own_operations import as_operation as as_operation
    from pba.augment.module import Augment as Augment
    from pba.augment.mosaics import mosaic as mosaic
    from pba.cli.compare import compare as compare
    from pba.cli.evaluate import evaluate as evaluate
    from pba.cli.export import export as export
    from pba.cli.screen import screen as screen
    from pba.cli.search import search as search
    from pba.cli.train import train as train
    from pba.core.errors import PBAError as PBAError
    from pba.core.settings import CompareConfig as CompareConfig
    from pba.core.settings import ScreenConfig as ScreenConfig
    from pba.core.settings import SearchConfig as SearchConfig
    from pba.core.settings import TrainConfig as TrainConfig
    from pba.data.collate import pad_collate as pad_collate
    from pba.data.dataset import ImageDataset as ImageDataset
    from pba.images import Batch as Batch
    from pba.images import to_pil as to_pil
    from pba.images import to_tensor as to_tensor
    from pba.policy.policy import Policy as Policy
    from pba.policy.schedule import Schedule as Schedule
    from pba.runs.results import CompareResult as CompareResult
    from pba.runs.results import EvaluateResult as EvaluateResult
    from pba.runs.results import ScreenResult as ScreenResult
    from pba.runs.results import SearchResult as SearchResult
    from pba.runs.results import TrainResult as TrainResult
    from pba.tasks.task import Task as Task
    from pba.training.predictor import load_model as load_model
    from pba.training.program.trial import Trial as Trial


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pba' has no attribute {name!r}")
    return getattr(import_module(f"pba.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
