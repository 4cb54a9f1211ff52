"""The built-in tasks and presets: each one's name, and where its class is.

The classes load on first use, so that settings can be checked without importing torch.
"""

TASKS = {
    "classification": "pba.tasks.classification:Classification",
    "detection": "pba.tasks.detection:Detection",
    "multilabel": "pba.tasks.multilabel:Multilabel",
    "regression": "pba.tasks.regression:Regression",
    "segmentation": "pba.tasks.segmentation:Segmentation",
    "text": "pba.tasks.text:Text",
}
PRESETS = {
    "knobs": "pba.evolution.knob_search:KnobSearch",
    "wide": "pba.evolution.slot_search:WideSearch",
    "paper": "pba.evolution.slot_search:PaperSearch",
}
DEFAULT_PRESET = "knobs"
