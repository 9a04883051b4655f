import os

import numpy as np
import pytest

# Set TEST_SEEDS=20 to see that a change holds beyond the few seeds of an ordinary run.
SEEDS = range(int(os.environ.get("TEST_SEEDS", "3")))


@pytest.fixture(params=SEEDS)
def random(request):
    return np.random.default_rng(request.param)
