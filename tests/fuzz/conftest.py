import random

import pytest


@pytest.fixture(params=[1, pytest.param(30, marks=pytest.mark.soak)], ids=["quick", "long"])
def effort(request):
    """How many times the quick number of rounds to run."""
    return request.param


@pytest.fixture
def chance():
    return random.Random(0)
