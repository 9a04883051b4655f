"""Gaussian clusters of unit spread, and outliers far from all of them."""

import math
from typing import Any

import numpy as np

from simulator.chunk import Chunk
from simulator.scenario import BLOCK_EVENTS, Scenario, log_between

SPACING = 12.0  # of the grid of centres; each strays up to 1 along an axis, so they stay 10 apart
CLEARANCE = (10.0, 60.0)  # how far an outlier lies outside the sphere that holds the centres


class Blobs(Scenario):
    key_prefix = "series-"
    max_fault_rate = 0.5

    def __init__(self, features: int, clusters: int, **common: Any) -> None:
        super().__init__(**common)
        self.block_events = min(BLOCK_EVENTS, 2**20 // features)
        self.features = tuple(f"x{number + 1}" for number in range(features))
        random = self.random()
        side = math.ceil((2 * clusters) ** (1 / features))
        corners: set[tuple[int, ...]] = set()
        while len(corners) < clusters:
            corners.add(tuple(random.integers(side, size=features).tolist()))
        centres = SPACING * np.array(sorted(corners)) + random.uniform(-1, 1, (clusters, features))
        self.centres = centres - centres.mean(axis=0)
        self.radius = np.linalg.norm(self.centres, axis=1).max()

    def block(self, number: int) -> Chunk:
        random, count = self.random(number), self.block_events
        turn, key = np.divmod(number * count + np.arange(count), self.keys)
        times = self.turn_time(turn, key)
        noise = random.standard_normal((count, len(self.features)))
        values = self.centres[random.integers(len(self.centres), size=count)] + noise
        far = random.random(count) < self.fault_rate
        reach = self.radius + log_between(*CLEARANCE, random.random(far.sum()))
        values[far] = noise[far] * (reach / np.linalg.norm(noise[far], axis=1))[:, None]
        return Chunk(
            times=times.view("datetime64[ms]"),
            key_field="key",
            keys=self.names.take(key),
            features=self.features,
            values=values.round(4),
            labels=far,
            faults=self.listed(key[far], ["outlier"] * len(reach), times[far], times[far]),
        )
