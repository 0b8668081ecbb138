import numpy as np
import pytest
from hypothesis import settings

from tests.cases import make_case

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def case(request):
    return make_case(request.param)
