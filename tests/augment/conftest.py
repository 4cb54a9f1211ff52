import pytest
from engine import BACKENDS


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def device(backend, monkeypatch):
    """Forces each back end in turn on Augment, and gives the device that it runs on."""
    monkeypatch.setenv("PBA_BACKEND", backend[0])
    return backend[1]
