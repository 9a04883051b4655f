"""`python -m benchmarks.quality [FOLDER]`: what we find, beside river's detectors, as Markdown.

FOLDER holds `records/*.npz` (ADBench), `skab/*/*.csv`, and `nab/` with its `windows.json`.
Without it, only the simulator's faults are scored.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from river import anomaly, cluster, preprocessing, stats
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

import simulator
from benchmarks import datasets
from benchmarks.datasets import Series
from stream_detector import Detector

FLEET_RATE = 3e-10
CALM_SPELL = 10
Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # scores, anomalies, alerts


def ours(method: str, series: Series) -> Found:
    result = Detector(method=method).process(series.values, times=series.times)
    return result.score, result.anomaly, result.alert


class KMeansDistance(cluster.KMeans):
    def score_one(self, event: dict) -> float:
        centre = self.centers[self.predict_one(event)]
        return math.dist(event.values(), [centre[name] for name in event])


def with_alerts(scores: np.ndarray, flags: np.ndarray) -> Found:
    """An alert is the first flag after a calm spell."""
    recent = np.convolve(flags, np.ones(CALM_SPELL + 1))[: len(flags)]
    return scores, flags, flags & (recent == 1)


def rivers(make_scaler: Callable, make_model: Callable, series: Series) -> Found:
    """Flags go by the running 99.9th percentile."""
    scaler, model, limit = make_scaler(), make_model(), stats.Quantile(0.999)
    scores, flags = np.zeros(len(series.values)), np.zeros(len(series.values), bool)
    for row, values in enumerate(series.values.tolist()):
        scaler.learn_one(event := dict(enumerate(values)))
        scores[row] = model.score_one(event := scaler.transform_one(event))
        flags[row] = row > 0 and scores[row] > limit.get()
        model.learn_one(event)
        limit.update(scores[row])
    return with_alerts(np.nan_to_num(scores), flags)


def isolation_forest(series: Series) -> Found:
    """Not a streaming method: it is fitted on the whole stream, and flags the strangest 0.1%."""
    scores = -IsolationForest(random_state=0).fit(series.values).score_samples(series.values)
    return with_alerts(scores, scores > np.quantile(scores, 0.999))


MINMAX, STANDARD = preprocessing.MinMaxScaler, preprocessing.StandardScaler
DETECTORS = {
    "`auto`": partial(ours, "auto"),
    "`kmeans`": partial(ours, "kmeans"),
    "`multivariate-gaussian`": partial(ours, "multivariate-gaussian"),
    "river HalfSpaceTrees": partial(rivers, MINMAX, partial(anomaly.HalfSpaceTrees, seed=0)),
    "river LODA": partial(rivers, STANDARD, partial(anomaly.LODA, seed=0)),
    "river KMeans distance": partial(rivers, STANDARD, partial(KMeansDistance, 8, 0.05, seed=0)),
    "scikit-learn IsolationForest (batch)": isolation_forest,
}


def public_figures(detect: Callable[[Series], Found], folder: Path) -> list[str]:
    ranks, pumps, credits = [], [], []
    for series in datasets.adbench(folder):
        judged = series.labels[series.judged_from :], detect(series)[0][series.judged_from :]
        ranks.append((roc_auc_score(*judged), average_precision_score(*judged)))
    for series in datasets.skab(folder):
        pumps.append(np.stack([series.labels, detect(series)[1]])[:, series.judged_from :])
    for series in datasets.nab(folder):
        credits.append(datasets.nab_credit(series, detect(series)[2]))
    figures = [""] * 3
    if ranks:
        figures[0] = "{:.3f} / {:.3f}".format(*np.mean(ranks, axis=0))
    if pumps:
        labels, flags = np.hstack(pumps)
        figures[1] = f"{f1_score(labels, flags):.2f} at {flags[~labels].mean():.1%}"
    if credits:
        earnt, silence, most = np.sum(credits, axis=0)
        figures[2] = f"{100 * (earnt - silence) / (most - silence):.1f}"
    return figures


def replay(
    scenario: str, events: int, settings: dict, **parameters
) -> tuple[simulator.Tally, list]:
    """The tally, and the opening times."""
    detector, faults, openings = Detector(**settings), [], []
    for chunk in simulator.feed(scenario, events, **parameters):
        result = detector.process(
            chunk.values, chunk.keys, chunk.times, categories=chunk.categories
        )
        faults += chunk.faults
        openings += [(i.key, i.opened) for i in result.incidents if i.status == "opened"]
    return simulator.tally(faults, openings, until=chunk.end), [time for _, time in openings]


def print_simulated(seed: int) -> None:
    print(
        "| Feed | Setting | Faults caught | Incidents real | Caught, by kind |\n" + "|---" * 5 + "|"
    )
    for scenario, events, rate in (
        ("sensors", 3_000_000, None),
        ("sensors", 100_000, None),
        ("sensors", 3_000_000, FLEET_RATE),
        ("transactions", 3_000_000, None),
        ("transactions", 100_000, None),
    ):
        found, _ = replay(
            scenario, events, {"false_incident_rate": rate} if rate else {}, seed=seed
        )
        met = found.caught + found.missed
        kinds = ", ".join(f"{kind} {found.caught[kind] / met[kind]:.0%}" for kind in found.kinds)
        print(
            f"| {scenario}, {events:,} events | {'fleet' if rate else 'default'} "
            f"| {found.recall:.1%} of {met.total():,} | {found.precision:.1%} | {kinds} |"
        )
    sensors, days, settings = 10_000, 3, {"false_incident_rate": FLEET_RATE}
    _, times = replay(
        "sensors", sensors * 1440 * days, settings, seed=seed, keys=sensors, fault_rate=0
    )
    daily = [sum(time.day == day + 1 for time in times) for day in range(days)]
    print(f"\nIncidents on each day of {sensors:,} clean sensors, fleet setting: {daily}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--seed", type=int, default=303, help="of the simulator")
    arguments = parser.parse_args()
    if arguments.folder:
        print(
            "| Detector | Records, AUC / AP | SKAB, F1 at false alarms | NAB |\n|---|---|---|---|"
        )
        for name, detect in DETECTORS.items():
            print(
                "|", " | ".join([name, *public_figures(detect, arguments.folder)]), "|", flush=True
            )
        print()
    print_simulated(arguments.seed)


if __name__ == "__main__":
    main()
