import pytest


@pytest.fixture
def device(target, monkeypatch):
    """Where to put tensors so that the operators run on `target`."""
    if target.startswith("cuda"):
        return "cuda"
    monkeypatch.setenv("TILEWRIGHT_DEVICE", target)
    return "cpu"
