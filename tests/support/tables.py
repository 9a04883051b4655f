"""Tables with known clusters and known anomalies."""

import numpy as np
import pandas as pd

FIVE_CENTRES = [(0, 0), (10, 0), (0, 10), (10, 10), (5, 20)]
HOSTILE = "</script><img src=x onerror=alert(1)><a href='http://127.0.0.1:9'>[red]\x1b[2J"


def blobs(centres=FIVE_CENTRES, seed=0, sizes=60, outliers=6, reach=(3, 6)):
    """Blobs of sigma 1, then the outliers, at `reach` times the layout's radius."""
    random, centres = np.random.default_rng(seed), np.array(centres, float)
    inliers = random.normal(np.repeat(centres, sizes, axis=0))
    middle = centres.mean(axis=0)
    radius = max(np.linalg.norm(centres - middle, axis=1).max(), 5)
    ways = random.normal(size=(outliers, len(middle)))
    ways *= radius * random.uniform(*reach, (outliers, 1)) / np.linalg.norm(ways, axis=1)[:, None]
    return np.vstack([inliers, middle + ways])


def sensors(events=6000, keys=2, spikes=12, size=12.0, seed=0):
    """Keys that read in turn once a minute each, with labelled one-event spikes of `heat`."""
    random = np.random.default_rng(seed)
    index = np.arange(events)
    frame = pd.DataFrame(
        {
            "time": np.datetime64("2026-01-01T00:00:00") + index // keys * 60,
            "sensor": [f"pump-{number}" for number in index % keys],
            "heat": random.normal(50, 1, events),
            "load": random.normal(3, 0.1, events),
            "truth": 0,
        }
    )
    rows = np.linspace(events // 5, events - 50, spikes).astype(int)
    frame.loc[rows, "heat"] += size
    frame.loc[rows, "truth"] = 1
    return frame
