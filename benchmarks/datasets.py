"""Three public benchmarks, read from a folder that the user supplies, and NAB's way of scoring."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.csv

WARM_UP = 400  # events that are not judged; SKAB's own protocol
LONGEST = 30_000
FALSE_ALERT_COST = 0.11  # NAB's standard profile


@dataclass
class Series:
    values: np.ndarray
    times: np.ndarray | None
    labels: np.ndarray
    judged_from: int = WARM_UP


def adbench(folder: Path) -> Iterator[Series]:
    """Independent records, shuffled. Long tables are cut, unless anomalies are very rare."""
    for path in sorted(folder.glob("records/*.npz")):
        with np.load(path) as table:
            values, labels = table["X"], table["y"].astype(bool)
        rows = np.random.default_rng(0).permutation(len(labels))
        rows = rows[:LONGEST] if labels.mean() >= 0.001 else rows
        yield Series(values[rows].astype(float), None, labels[rows])


def _timed_columns(path: Path, separator: str) -> tuple[np.ndarray, np.ndarray]:
    table = pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(delimiter=separator))
    times, *numbers = (column.to_numpy() for column in table.columns)
    return times, np.column_stack(numbers).astype(float)


def skab(folder: Path) -> Iterator[Series]:
    for path in sorted(folder.glob("skab/*/*.csv")):
        times, numbers = _timed_columns(path, ";")
        yield Series(numbers[:, :-2], times, numbers[:, -2] == 1)  # then `anomaly`, `changepoint`


def nab(folder: Path) -> Iterator[Series]:
    listing = folder / "nab" / "windows.json"
    for name, windows in json.loads(listing.read_text()).items() if listing.exists() else ():
        times, values = _timed_columns(folder / "nab" / name, ",")
        labels = np.zeros(len(times), bool)
        for start, end in np.array(windows, "datetime64[s]").reshape(-1, 2):
            labels |= (times >= start) & (times <= end)
        yield Series(values, times, labels, min(len(times) * 15 // 100, 750))


def nab_credit(series: Series, alerts: np.ndarray) -> tuple[float, float, int]:
    """What the alerts earn, what silence would earn, and the most that can be earnt."""

    def sigmoid(widths_late: float) -> float:
        return 2 / (1 + np.exp(5 * widths_late)) - 1 if widths_late <= 3 else -1.0

    windows = np.flatnonzero(np.diff(series.labels, prepend=False, append=False)).reshape(-1, 2)
    best = {start: -1.0 for start, end in windows if end > series.judged_from}
    silence, penalty = sum(best.values()), 0.0
    for row in np.flatnonzero(alerts[series.judged_from :]) + series.judged_from:
        earlier = windows[windows[:, 0] <= row]
        if not len(earlier):
            penalty -= FALSE_ALERT_COST
            continue
        start, end = earlier[-1]
        if row < end:
            best[start] = max(best[start], sigmoid((row - end) / (end - start)) / sigmoid(-1))
        else:
            penalty += FALSE_ALERT_COST * sigmoid((row - end + 1) / (end - start - 1))
    return sum(best.values()) + penalty, silence, len(windows)
