import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from hypothesis import settings

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or its import asks the network for news
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)

# The folders and files whose tests train networks.
_TRAINING = {"commands", "program", "stored", "tasks", "training", "test_screen.py"}


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    # The longest file goes first, or it would run alone at the end.
    items.sort(key=lambda item: item.path.name != "test_search.py")
    for item in items:
        if _TRAINING & {item.path.parent.name, item.path.name}:
            item.add_marker(pytest.mark.slow)
        if "triton" in item.name.partition("[")[2]:  # without a GPU it runs in an interpreter
            item.add_marker(pytest.mark.slow)
            item.add_marker(pytest.mark.triton)
        if item.get_closest_marker("triton") and not find_spec("triton"):
            item.add_marker(pytest.mark.skip(reason="needs Triton"))
        if "gpu" in item.keywords and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["PBA_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("PBA_TEST_DATA"):
        pytest.skip("needs the public test images: set PBA_TEST_DATA")
    return Path(os.environ["PBA_TEST_DATA"])
