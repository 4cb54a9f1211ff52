TASKS = ("classification", "multilabel", "regression", "segmentation", "text", "detection")
