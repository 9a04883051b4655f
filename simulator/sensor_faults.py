"""When a sensor fails, how, and how badly: by chance, or because it was asked to."""

import fnmatch
import math
import re
from datetime import datetime

import numpy as np

from simulator.faults import to_milliseconds
from simulator.parameters import ParameterError
from simulator.scenario import Integers, Scenario, log_between

KINDS = ("spike", "level_shift", "broken_correlation", "stuck", "silent")
SPIKE, LEVEL_SHIFT, BROKEN_CORRELATION, STUCK, SILENT = range(len(KINDS))
# By kind: the least and most readings, and the least and most size in units of the channel's noise.
# One reading must stand well clear of the noise to be called a fault; a lasting shift need not.
LENGTHS = np.array([(1, 3), (40, 200), (30, 150), (30, 200), (30, 200)])
SIZES = np.array([(8, 30), (4, 15), (5, 25), (1, 1), (1, 1)])

HEALTHY_START = 400  # readings of a sensor before any fault of chance
SEASON = 500  # readings in which a sensor fails at most once
RECOVERY = 100  # healthy readings at the end of each season

EPISODE = np.dtype(
    [
        ("sensor", np.int64),
        ("kind", np.int64),
        ("first", np.int64),  # reading
        ("length", np.int64),
        ("size", np.float64),  # signed
        ("channel", np.float64),  # in [0, 1): which channel it strikes
    ]
)
INJECTION = re.compile(r"(?P<kind>\w+):(?P<keys>[^@]+)@(?P<at>[^/]+)(/(?P<length>[1-9]\d{0,8}))?")


def season_offsets(fleet: Scenario) -> Integers:
    """Each sensor's seasons begin at its own reading, so that faults don't come in waves."""
    return HEALTHY_START + (fleet.draw("offset", np.arange(fleet.keys)) * SEASON).astype(np.int64)


def by_chance(fleet: Scenario, offsets: Integers, first: int, end: int) -> np.ndarray:
    """The episodes of every season that may touch the readings from `first` up to `end`."""
    seasons = np.arange(
        max(0, (first - HEALTHY_START) // SEASON - 1), (end - HEALTHY_START) // SEASON + 1
    )
    chance = fleet.draw("fails", seasons[:, None], np.arange(fleet.keys))
    row, sensor = np.nonzero(chance < fleet.fault_rate * SEASON)
    season = seasons[row]
    kind, length, onset, size, sign, channel = fleet.draw(
        "episode", season, sensor, np.arange(6)[:, None]
    )
    episodes = np.empty(len(sensor), EPISODE)
    episodes["sensor"] = sensor
    episodes["kind"] = kind * len(KINDS)
    shortest, longest = LENGTHS[episodes["kind"]].T
    episodes["length"] = log_between(shortest, longest + 1, length)
    room = SEASON - RECOVERY - episodes["length"]
    episodes["first"] = offsets[sensor] + season * SEASON + (onset * room).astype(np.int64)
    smallest, largest = SIZES[episodes["kind"]].T
    episodes["size"] = np.copysign(log_between(smallest, largest, size), sign - 0.5)
    episodes["channel"] = channel
    return episodes


def injected(fleet: Scenario, request: str) -> np.ndarray:
    """The episodes of KIND:KEYS@AT[/READINGS], at the largest size of that kind."""
    parts = INJECTION.fullmatch(request)
    if not parts or parts["kind"] not in KINDS:
        raise ParameterError(
            f"can't inject {request!r}: write KIND:KEYS@AT[/READINGS], such as "
            f"level_shift:pump-0003@600/50, where KIND is one of {', '.join(KINDS)}"
        )
    names = fleet.names.to_pylist()
    sensors = [n for n, name in enumerate(names) if fnmatch.fnmatchcase(name, parts["keys"])]
    if not sensors:
        raise ParameterError(f"can't inject {request!r}: the keys are {names[0]} to {names[-1]}")
    kind = KINDS.index(parts["kind"])
    episodes = np.zeros(len(sensors), EPISODE)
    episodes["sensor"] = sensors
    episodes["kind"] = kind
    episodes["first"] = _reading(fleet, parts["at"], request)
    episodes["length"] = int(parts["length"] or (1 if kind == SPIKE else LENGTHS[kind, 1]))
    episodes["size"] = SIZES[kind, 1]
    return episodes


def _reading(fleet: Scenario, moment: str, request: str) -> int:
    if re.fullmatch(r"\d{1,9}", moment):
        return int(moment)
    try:
        elapsed = to_milliseconds(datetime.fromisoformat(moment)) - fleet.start
    except ValueError:
        raise ParameterError(
            f"can't inject {request!r}: {moment!r} is neither a reading's number nor an ISO time"
        ) from None
    if elapsed < 0:
        raise ParameterError(f"can't inject {request!r}: the feed starts later")
    return math.ceil(elapsed / fleet.interval)
