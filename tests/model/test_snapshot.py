"""State files: damaged ones are refused, and a failed save leaves the last good one."""

import copy
import errno
import json
import math
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from stream_detector import Detector
from stream_detector.engine import snapshot
from stream_detector.errors import StateError
from stream_detector.model import layout
from tests.model.eventful import eventful, feed
from tests.model.fuzz_states import sealed


@pytest.fixture
def detector():
    detector = Detector(max_keys=10)
    feed(detector, eventful(0, 600))
    return detector


def with_header(data, **changes):
    _, version, length = snapshot.PREFIX.unpack_from(data)
    start, end = snapshot.PREFIX.size, snapshot.PREFIX.size + length
    text = json.dumps(json.loads(data[start:end]) | changes).encode()
    return sealed(snapshot.PREFIX.pack(snapshot.MAGIC, version, len(text)) + text + data[end:-4])


def test_a_loaded_detector_is_the_saved_one(detector, tmp_path):
    detector.save(tmp_path / "state")
    for twin in (Detector.load(tmp_path / "state"), copy.deepcopy(detector)):
        assert twin.to_bytes() == detector.to_bytes() == (tmp_path / "state").read_bytes()
        assert (twin.settings, twin.keys()) == (detector.settings, detector.keys())
        assert twin.open_incidents() == detector.open_incidents()
    assert os.listdir(tmp_path) == ["state"]


def test_a_detector_that_has_seen_nothing_keeps_its_settings():
    restored = Detector.from_bytes(Detector(method="pca", warmup=20).to_bytes())
    assert (restored.settings.method, restored.settings.warmup) == ("pca", 20)
    assert restored.process([[1.0, 2.0]]).warming[0]


def test_a_state_cut_short_anywhere_is_refused(detector):
    data = detector.to_bytes()
    for length in [*range(40), *range(40, len(data), 499), len(data) - 1]:
        with pytest.raises(StateError, match="cut short"):
            Detector.from_bytes(data[:length])


def test_a_flipped_bit_anywhere_is_refused(detector, random):
    data = detector.to_bytes()
    for at in [*range(24), *random.integers(len(data), size=100), len(data) - 1]:
        damaged = bytearray(data)
        damaged[at] ^= 1 << int(random.integers(8))
        with pytest.raises(StateError):
            Detector.from_bytes(damaged)


def test_another_kind_of_file_is_refused_by_name(tmp_path):
    (tmp_path / "data.csv").write_text("time,temp\n" * 10)
    with pytest.raises(StateError, match=r"data\.csv: this is not a detector's state"):
        Detector.load(tmp_path / "data.csv")


def test_a_later_format_asks_for_an_upgrade(detector):
    data = bytearray(detector.to_bytes())
    data[len(snapshot.MAGIC)] = snapshot.FORMAT + 1
    with pytest.raises(StateError, match=f"format {snapshot.FORMAT + 1}.*upgrade"):
        Detector.from_bytes(data)


@pytest.mark.parametrize(
    "changes",
    [
        {"keys": []},
        {"keys": [""] * 1_000_000},
        {"features": None},
        {"features": ["x0"]},
        {"features": ["x0", "x0", "x0"]},
        {"features": [f"x{j}" for j in range(100_000)]},
        {"categories": []},
        {"settings": {"method": "kmeans"}},
        {"settings": {"clusters": 10**9}},
        {"settings": {"unheard_of": 1}},
        {"more": 1},
    ],
    ids=lambda changes: str(changes)[:40],
)
def test_a_header_that_does_not_fit_the_arrays_is_refused(detector, changes):
    assert Detector.from_bytes(with_header(detector.to_bytes())).keys() == detector.keys()
    with pytest.raises(StateError, match="damaged"):
        Detector.from_bytes(with_header(detector.to_bytes(), **changes))


@pytest.mark.parametrize(
    ("table", "field", "value"),
    [
        ("keys", "status", layout.DORMANT + 1),
        ("keys", "status", -1),
        ("keys", "kind", layout.SILENT + 1),
        ("keys", "feature", 4),
        ("keys", "learnt", -1000),
        ("keys", "learnt", 1000),
        ("keys", "hash", 7),
        ("features", "judged", True),
        ("features", "variance", -1),
    ],
)
def test_a_record_that_the_loop_could_not_have_written_is_refused(detector, table, field, value):
    header, _, state = snapshot.decode(detector.to_bytes())
    getattr(state.tables, table)[field][1:] = value
    with pytest.raises(StateError, match="damaged"):
        Detector.from_bytes(b"".join(snapshot.encode(header, state)))


def test_a_write_that_runs_out_of_room_leaves_the_last_snapshot(detector, tmp_path):
    Detector().save(tmp_path / "state")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            detector.save(tmp_path / "state")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "state").read_bytes() == Detector().to_bytes()
    assert os.listdir(tmp_path) == ["state"]


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()], ids=repr)
def test_a_save_that_fails_late_leaves_the_last_snapshot(
    detector, tmp_path, monkeypatch, step, fault
):
    def fail(*_):
        raise fault

    Detector().save(tmp_path / "state")
    with monkeypatch.context() as patch, pytest.raises(type(fault)):
        patch.setattr(os, step, fail)
        detector.save(tmp_path / "state")
    assert (tmp_path / "state").read_bytes() == Detector().to_bytes()
    assert os.listdir(tmp_path) == ["state"]


@pytest.mark.parametrize(("uncompiled", "rounds"), [("0", 1500), ("1", 150)])
def test_damage_behind_a_right_checksum_causes_no_crash_hang_or_huge_allocation(uncompiled, rounds):
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-m", "tests.model.fuzz_states", str(rounds)],
        env=os.environ | {"NUMBA_DISABLE_JIT": uncompiled},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    assert min(outcomes["ran"], outcomes["refused"]) > rounds / 10
    assert outcomes["memory_growth"] < 2


@pytest.mark.parametrize("changes", [{"p": math.inf}, {"min_deviation": {"x0": math.inf}}])
def test_an_infinite_setting_survives_a_save(changes):
    detector = Detector(method="kmeans", **changes)
    feed(detector, eventful(0, 100))
    assert Detector.from_bytes(detector.to_bytes()).settings == detector.settings


def test_a_detectors_references_do_not_lead_into_the_compiler(detector):
    """river measures a model by walking them, and trips over numba's weak references."""
    assert not any(map(callable, vars(detector._core.state).values()))
