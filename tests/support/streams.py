"""Small streams for the detector's tests."""

import numpy as np

START = np.datetime64("2026-03-02T00:00", "ns")  # a Monday
BLOB_CENTRES = np.array([[0, 0], [12, 0], [0, 12], [12, 12], [6, 24]], float)


def every(seconds, count, start=START):
    return start + np.arange(count) * np.timedelta64(int(seconds * 1000), "ms")


def blobs(random, count):
    return BLOB_CENTRES[random.integers(5, size=count)] + random.normal(size=(count, 2))


def far_outliers(random, count):
    """Scattered, and at least 8 sigma from every blob."""
    points = random.uniform(-20, 45, (4 * count + 20, 2))
    clear = np.linalg.norm(points[:, None] - BLOB_CENTRES, axis=2).min(axis=1) > 8
    return points[clear][:count]


def autoregressive(random, count, memory):
    values = random.normal(size=count)
    for i in range(1, count):
        values[i] += memory * values[i - 1]
    return values


def fleet(count, readings, seconds=60):
    """Keys and times of sensors that report in turn."""
    keys = np.tile([f"s{number}" for number in range(count)], readings)
    return keys, np.repeat(every(seconds, readings), count)


def opened(result):
    return [incident for incident in result.incidents if incident.status == "opened"]


def closed(result):
    return [incident for incident in result.incidents if incident.status == "closed"]
