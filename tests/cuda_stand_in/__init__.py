TASKS = ("classification", "multilabel", "regression", "segmentation", "text", "detection")
# CTC's loss waits for the device, so text trains without a graph.
GRAPHED_TASKS = tuple(task for task in TASKS if task != "text")
