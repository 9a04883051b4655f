"""The loop as plain Python, with index checks and no vectors, against its machine code."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from stream_detector import Detector
from stream_detector.settings import METHODS
from tests.model.eventful import eventful, feed

CASES = {method: {"method": method} for method in METHODS} | {
    "filters": {"direction": {"x0": "up"}, "day_of_week": True, "memory_time": "1d"},
    "one feature": {"d": 1},
    "two groups": {"d": 11},
    "two blocks": {"d": 35, "count": 120},
    "minkowski": {"method": "kmeans", "p": 3, "clusters": 13, "threshold": "cluster-sigma"},
}


def outcome(d=3, count=700, **settings):
    detector = Detector(max_keys=22, warmup=12, accept_after=20, **settings)
    result = feed(detector, eventful(0, count, d), bands=True)
    detector.accept("k0"), detector.reset("k1")
    return {
        "scores": result.score.tolist(),
        "incidents": [[i.row, i.key, i.kind, i.outcome] for i in result.incidents],
    }


@pytest.fixture(scope="module")
def uncompiled():
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-m", "tests.model.test_uncompiled"],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("case", CASES)
def test_plain_python_gives_the_compiled_results(uncompiled, case):
    compiled = outcome(**CASES[case])
    assert compiled["incidents"]
    assert uncompiled[case]["incidents"] == compiled["incidents"]
    # Not bit for bit: numpy keeps single precision in places where numba widens it.
    assert uncompiled[case]["scores"] == pytest.approx(compiled["scores"], rel=1e-2)


if __name__ == "__main__":
    print(json.dumps({case: outcome(**settings) for case, settings in CASES.items()}))
