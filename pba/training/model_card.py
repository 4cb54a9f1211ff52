"""What a model's file says of it, beside its weights."""

from typing import Any

from pba.core.records import Record

MODEL_FILE = "model.safetensors"


class ModelCard(Record):
    FORMAT = "pba-model"
    model: str
    classes: list[str]
    image_size: tuple[int, int] | None
    resize: str
    white: float
    black: float | None = None
    mean: tuple[float, ...]
    std: tuple[float, ...]
    task: str = "classification"
    details: dict[str, Any] = {}
