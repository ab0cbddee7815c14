import pytest


@pytest.fixture
def target(target):
    if target.startswith("sim -arch"):
        pytest.skip("the simulator computes scalars alike for every chip")
    return target
