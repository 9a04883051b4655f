"""A fleet of pumps. One hidden load drives all six channels of each, so they move together."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from simulator import sensor_faults as faults
from simulator.chunk import Chunk
from simulator.scenario import BLOCK_EVENTS, DAY, Floats, Integers, Scenario, expand

# Reading at no load, rise at full load, noise, and the instrument's decimals.
CHANNELS = {
    "temperature": (38.0, 30.0, 0.40, 2),  # degrees Celsius
    "pressure": (2.0, 4.0, 0.05, 3),  # bar
    "flow": (20.0, 100.0, 1.10, 2),  # cubic metres an hour
    "current": (8.0, 22.0, 0.22, 2),  # amperes
    "speed": (900.0, 2000.0, 14.0, 1),  # revolutions a minute
    "vibration": (2.0, 2.5, 0.06, 3),  # millimetres a second
}
IDLE, RISE, NOISE, DECIMALS = np.array(list(CHANNELS.values())).T
TEMPERATURE, VIBRATION = 0, 5
AMBIENT = 1.2  # degrees by which the afternoon is warmer than the mean
WANDER = 0.06  # of the load, around its operating mode


class Sensors(Scenario):
    key_prefix = "pump-"
    max_fault_rate = 1 / faults.SEASON

    def __init__(self, inject: Sequence[str], **common: Any) -> None:
        super().__init__(**common)
        self.block_readings = max(1, BLOCK_EVENTS // self.keys)
        self.block_events = self.block_readings * self.keys
        uniform, each = self.random().uniform, (self.keys, len(CHANNELS))
        self.scale = uniform(0.8, 1.25, each).astype(np.float32)
        self.noise = (NOISE * uniform(0.7, 1.4, each)).astype(np.float32)
        self.modes = uniform(1, 4, self.keys).astype(np.int64)
        self.lowest_mode = uniform(0.3, 0.45, self.keys)
        self.mode_gap = uniform(0.15, 0.25, self.keys)
        self.dwell = uniform(30, 90, self.keys).astype(np.int64)  # readings between mode changes
        self.daily_swing = uniform(0.04, 0.1, self.keys)
        self.busiest = uniform(10 / 24, 17 / 24, self.keys)
        self.offsets = faults.season_offsets(self)
        self.injected = [faults.injected(self, request) for request in inject]

    def block(self, number: int) -> Chunk:
        first = number * self.block_readings
        row, sensor = np.divmod(np.arange(self.block_events), self.keys)
        reading = first + row
        times = self.turn_time(reading, sensor)
        healthy = self._levels(sensor, times, self._load(sensor, reading, times))
        values = healthy + self._noise(number) * self.noise[sensor]

        episodes, cause, cells = self._struck(number)
        self._spoil(values, healthy, episodes[cause], cells, times[cells])
        labels = np.zeros(len(values), bool)
        labels[cells] = True
        sent = np.ones(len(values), bool)
        sent[cells[episodes["kind"][cause] == faults.SILENT]] = False

        new = episodes[episodes["first"] >= first]
        return Chunk(
            times=times[sent].view("datetime64[ms]"),
            key_field="sensor_id",
            keys=self.names.take(sensor[sent]),
            features=tuple(CHANNELS),
            values=np.rint(values.compress(sent, axis=0) * 10**DECIMALS) / 10**DECIMALS,
            labels=labels[sent],
            faults=self.listed(
                new["sensor"],
                [faults.KINDS[kind] for kind in new["kind"]],
                self.turn_time(new["first"], new["sensor"]),
                self.turn_time(new["first"] + new["length"] - 1, new["sensor"]),
            ),
        )

    def locate(self, event: int) -> tuple[int, int]:
        """Silent sensors make blocks uneven, so these have to be counted."""
        for number in itertools.count():
            episodes, cause, cells = self._struck(number)
            sent = self.block_events - len(
                np.unique(cells[episodes["kind"][cause] == faults.SILENT])
            )
            if event < sent or (not event and not number):
                break
            event -= sent
        return number, event

    def _load(self, sensor: Integers, reading: Integers, times: Integers) -> Floats:
        """Between 0 and 1 or so: the operating mode, the time of day and a slow wander."""
        dwell, modes = self.dwell[sensor], self.modes[sensor]
        spell, within = np.divmod(reading, dwell)
        spell += within >= dwell * (0.2 + 0.6 * self.draw("switch", sensor, spell))
        # A pump runs through all its modes first, so that none comes as news later.
        mode = np.where(spell < modes, spell, np.floor(self.draw("mode", sensor, spell) * modes))
        knot, part = np.divmod(reading + sensor, 15)
        before, after = self.draw("wander", sensor, knot + np.arange(2)[:, None])
        return (
            self.lowest_mode[sensor]
            + mode * self.mode_gap[sensor]
            + self.daily_swing[sensor] * _daily(times, self.busiest[sensor])
            + WANDER * (2 * (before + (after - before) * part / 15) - 1)
        )

    def _levels(self, sensor: Integers, times: Integers, load: Floats) -> Floats:
        """What perfect instruments would read: (n, channels)."""
        levels = IDLE + RISE * load[:, None]
        levels[:, TEMPERATURE] += AMBIENT * _daily(times, 15 / 24)
        return levels * self.scale[sensor]

    def _noise(self, number: int) -> Floats:
        """An instrument's error in units of its noise: (block_events, channels)."""
        readings = number * self.block_readings + np.arange(self.block_readings)
        shape = (self.block_readings, self.keys * len(CHANNELS))
        noise = 0.9 * self.random(number).standard_normal(shape, np.float32)
        # Part of the error lingers for some readings, and calibration drifts over thousands.
        for topic, span, reach in (("linger", 8, 0.9), ("drift", 6000, 2.0)):
            knot, part = np.divmod(readings, span)
            knots = np.arange(knot[0], knot[-1] + 2)[:, None]
            level = (reach * (2 * self.draw(topic, knots, np.arange(shape[1])) - 1)).astype("f4")
            knot -= knot[0]
            noise += (
                level[knot] + np.diff(level, axis=0)[knot] * (part / span).astype("f4")[:, None]
            )
        noise = noise.reshape(-1, len(CHANNELS))
        noise[:, VIBRATION] = np.expm1(0.15 * noise[:, VIBRATION]) / 0.15  # skewed, as an RMS is
        return noise

    def _struck(self, number: int) -> tuple[np.ndarray, Integers, Integers]:
        """The episodes that touch a block; and for each struck event, its episode and its row."""
        first = number * self.block_readings
        end = first + self.block_readings
        episodes = np.concatenate(
            [faults.by_chance(self, self.offsets, first, end), *self.injected]
        )
        begin = np.maximum(episodes["first"], first)
        count = np.minimum(episodes["first"] + episodes["length"], end) - begin
        episodes, begin = episodes[count > 0], begin[count > 0]
        cause, step = expand(count[count > 0])
        return (
            episodes,
            cause,
            (begin[cause] + step - first) * self.keys + episodes["sensor"][cause],
        )

    def _spoil(
        self, values: Floats, healthy: Floats, cause: np.ndarray, cells: Integers, times: Integers
    ) -> None:
        """Apply to each row in `cells` its episode, in place."""
        sensor, kind = cause["sensor"], cause["kind"]
        channel = (cause["channel"] * len(CHANNELS)).astype(np.int64)
        onset = self.turn_time(cause["first"], sensor)
        load = self._load(sensor, cause["first"], onset)

        # A channel that loses touch with the others reads as at another, quite usual, fixed load.
        swing = self.daily_swing[sensor]
        low = self.lowest_mode[sensor] - swing
        high = low + 2 * swing + (self.modes[sensor] - 1) * self.mode_gap[sensor]
        far = np.where(2 * load < low + high, high + WANDER / 2, low - WANDER / 2)
        offset = cause["size"] * self.noise[sensor, channel]
        reach = np.abs(offset) / (RISE[channel] * self.scale[sensor, channel])
        other_load = np.clip(far, load - reach, load + reach)
        detached = self._levels(sensor, times, other_load) - healthy[cells]
        values[cells, channel] += np.select(
            [kind <= faults.LEVEL_SHIFT, kind == faults.BROKEN_CORRELATION],
            [offset, detached[np.arange(len(cells)), channel]],
        )

        # Either the whole unit repeats itself, or one instrument does.
        frozen = (cause["size"] > 0)[:, None] | (channel[:, None] == np.arange(len(CHANNELS)))
        row, column = np.nonzero(frozen & (kind == faults.STUCK)[:, None])
        values[cells[row], column] = self._levels(sensor, onset, load)[row, column]


def _daily(times: Integers, peak: Floats | float) -> Floats:
    """1 at the given share of the day, and -1 twelve hours from it."""
    return np.cos((2 * np.pi * (times % DAY / DAY - peak)).astype(np.float32))
