import os

import pytest

from fleet.island import Island


@pytest.fixture
def island():
    if os.geteuid() != 0:
        pytest.skip("needs root")
    with Island() as namespace:
        yield namespace
