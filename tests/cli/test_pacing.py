from types import SimpleNamespace

import numpy as np
import pytest

from stream_detector.events.batch import Batch, Control, Reject
from stream_detector.events.roles import Roles
from stream_detector.service.pacing import LONGEST_WAIT, Paced
from tests.support.command import readings, save


def batch(seconds, first=0, **rest):
    times = np.array(seconds, "datetime64[s]").astype("datetime64[ns]")
    positions = first + 2 * np.arange(len(times))
    values = np.zeros((len(times), 1))
    return Batch(Roles(features=("a",)), values, positions, first + 100, times=times, **rest)


def replay(batches, speed):
    """Each thing that the paced source yields, with the moment at which it does."""
    slept = []
    source = SimpleNamespace(batches=lambda: iter(batches))
    paced = Paced(source, speed, clock=lambda: sum(slept), sleep=slept.append)
    return [(sum(slept), each) for each in paced.batches()]


def moments(yielded):
    return [moment for moment, each in yielded if each for _ in range(len(each))]


def test_each_event_comes_when_it_is_due():
    yielded = replay([batch([100, 101, 101, 110]), batch([130])], speed=10)
    assert moments(yielded) == pytest.approx([0, 0.1, 0.1, 1, 3], abs=0.006)


def test_late_events_and_those_without_a_time_do_not_wait():
    yielded = replay([batch([None]), batch([None, 100, 102, 5, None, 103])], speed=1)
    assert moments(yielded) == pytest.approx([0, 0, 0, 2, 2, 2, 3], abs=0.006)


def test_the_loop_gets_its_passes_during_a_long_wait():
    assert np.diff([moment for moment, _ in replay([batch([0, 60])], 1)]).max() <= 2 * LONGEST_WAIT


def test_bad_records_the_control_event_and_the_position_stay_in_place():
    rejects = [Reject(position, "syntax", "") for position in (9, 11, 15)]
    control = Control("reset", None, 16)
    whole = batch([0, 1, 2], first=10, rejects=rejects, control=control)
    parts = [each for _, each in replay([whole], speed=10)]
    assert [part.rejects for part in parts] == [rejects[:2], [], rejects[2:]]
    assert [(part.end, part.control) for part in parts] == [(12, None), (14, None), (110, control)]


def test_speed_changes_no_result(run, feed):
    assert run(feed, "--emit", "all", "--speed", 10_000).out == run(feed, "--emit", "all").out


def test_speed_needs_times(run, tmp_path):
    feed = save(tmp_path / "a.csv", [line.split(",", 2)[2] for line in readings()], "temp,rpm\n")
    assert "--speed needs event times" in run(feed, "--speed", 10).error
