import pytest

from tilewright.profiler import timing


class Clock:
    """Moves only when told to, so that tests of timing need no real time."""

    def __init__(self):
        self.milliseconds = 0.0
        self.calls = []

    def taking(self, milliseconds, result=None, name=None):
        def work(*inputs):
            self.milliseconds += milliseconds
            self.calls.append(name)
            return result(*inputs) if result else None

        return work


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(timing, "_now", lambda: clock.milliseconds)
    return clock
