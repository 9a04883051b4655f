"""`Detector` in this process, from a cold start, with keys as lists of text and with times."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

import simulator
from benchmarks.common import RIVER, Row, cpu_seconds, river_events, river_rate
from stream_detector import Detector, Result

RATE = "events/s"
CLUSTERS = 8


@dataclass
class Feed:
    """Gaussian noise from keys in random order, each of which reports about once a minute."""

    events: int
    features: int = 8
    keys: int = 1000
    batch: int = 10_000
    skewed: bool = False
    categorical: bool = False
    missing: float = 0.0

    def batches(self) -> Iterator[dict]:
        random = np.random.default_rng(0)
        names = np.array([f"sensor-{number}" for number in range(self.keys)], object)
        for first in range(0, self.events, self.batch):
            rows = np.arange(first, min(first + self.batch, self.events))
            draws = random.random(len(rows))
            numbers = (self.keys + 1) ** draws - 1 if self.skewed else self.keys * draws
            values = random.normal(size=(len(rows), self.features))
            if self.missing:
                values[random.random(values.shape) < self.missing] = np.nan
            fields = ("shop", "country") * self.categorical
            yield {
                "values": values,
                "keys": names[numbers.astype(int)].tolist(),
                "times": np.datetime64("2026-01-01", "ns") + rows * (60 * 10**9 // self.keys),
                "categories": {n: random.choice(names[:5], len(rows)).tolist() for n in fields},
            }


def rate(feed: Feed, read: Callable[[Result], object] = len, repeats: int = 3, **settings) -> float:
    batches = list(feed.batches())
    Detector(**settings).process(batches[0]["values"][:1], ["a"])  # compiles

    def work() -> None:
        detector = Detector(**settings)
        for batch in batches:
            read(detector.process(**batch))

    return feed.events / cpu_seconds(work, repeats)


def per_event(step: Callable[[dict[str, float]], object]) -> float:
    events = river_events(20_000)
    return len(events) / cpu_seconds(lambda: list(map(step, events)))


def river_kmeans() -> float:
    from river import cluster, preprocessing

    model = preprocessing.StandardScaler() | cluster.KMeans(CLUSTERS, seed=0)
    return per_event(lambda event: (model.predict_one(event), model.learn_one(event)))


def river_gaussian() -> float:
    from river import anomaly

    models = [anomaly.GaussianScorer() for _ in range(8)]

    def step(event: dict[str, float]) -> None:
        for model, value in zip(models, event.values(), strict=True):
            model.score_one(None, value)
            model.learn_one(None, value)

    return per_event(step)


def river_multivariate() -> float:
    from river import proba

    model = proba.MultivariateGaussian(seed=0)
    for event in river_events(100):
        model.update(event)
    events = river_events(500)
    return len(events) / cpu_seconds(lambda: [(model(e), model.update(e)) for e in events])


def minibatches(events: int) -> Row:
    from sklearn.cluster import MiniBatchKMeans

    batches = np.random.default_rng(0).normal(size=(events // 1024, 1024, 8))
    theirs = MiniBatchKMeans(CLUSTERS, n_init=1, random_state=0).partial_fit(batches[0])
    ours = Detector(method="minibatch-kmeans", minibatch_size=1024)
    count = 1024 * len(batches)
    return Row(
        "`minibatch-kmeans`, one key, batches of 1,024",
        count / cpu_seconds(lambda: [len(ours.process(batch)) for batch in batches]),
        RATE,
        "scikit-learn MiniBatchKMeans",
        count / cpu_seconds(lambda: [theirs.partial_fit(b).transform(b).size for b in batches]),
    )


def single_events() -> Iterator[Row]:
    plain, keyed = Detector(), Detector()
    yield Row("`process_one`", per_event(plain.process_one), RATE, RIVER, river_rate())
    events = river_events(100_000)
    keys = [f"sensor-{row % 1000}" for row in range(len(events))]
    times = [datetime(2026, 1, 1) + timedelta(seconds=row) for row in range(len(events))]
    seconds = cpu_seconds(lambda: list(map(keyed.process_one, events, keys, times)), 1)
    yield Row("`process_one`, with key and time", len(events) / seconds, RATE, RIVER, river_rate())


def marks(events: int) -> Iterator[Row]:
    yield Row("`process`", rate(Feed(events)), RATE, RIVER, river_rate())
    many = rate(Feed(3 * events, keys=100_000), repeats=2)
    yield Row("`process`, 100,000 keys", many, RATE, RIVER, river_rate())
    for method, peer_name, peer in (
        ("kmeans", "river StandardScaler + KMeans", river_kmeans),
        ("gaussian", "river GaussianScorer per feature", river_gaussian),
        ("multivariate-gaussian", "river MultivariateGaussian", river_multivariate),
    ):
        yield Row(f"`{method}`", rate(Feed(events), method=method), RATE, peer_name, peer())
    yield minibatches(events // 4)
    yield from single_events()


def untuned(events: int) -> Iterator[Row]:
    feeds = {
        "1 feature": Feed(events, 1),
        "32 features": Feed(events // 2, 32),
        "200 features": Feed(events // 8, 200, batch=2000),
        "batches of 1": Feed(events // 100, batch=1),
        "batches of 100": Feed(events // 2, batch=100),
        "batches of 100,000": Feed(events, batch=100_000),
        "1,000,000 keys of 1 feature": Feed(3 * events, 1, 1_000_000),
        "100,000 skewed keys": Feed(events, keys=100_000, skewed=True),
        "2 categorical fields": Feed(events, categorical=True),
        "10% of values missing": Feed(events, missing=0.1),
    }
    for case, feed in feeds.items():
        yield Row(
            f"`process`, {case}", rate(feed, repeats=2), RATE, RIVER, river_rate(feed.features)
        )
    storm = rate(Feed(events // 4), lambda result: result.reasons.items(), false_alarm_rate=0.5)
    yield Row("`process`, half flagged, every reason read", storm, RATE, RIVER, river_rate())
    for method in ("mixture", "pca"):
        yield Row(f"`{method}`", rate(Feed(events // 2), method=method), RATE, RIVER, river_rate())
    for method in ("density", "river:HalfSpaceTrees"):
        ours = rate(Feed(5000, keys=1), repeats=1, method=method)
        yield Row(f"`{method}`, one key", ours, RATE, RIVER, river_rate())


def saving(keys: int) -> Iterator[Row]:
    detector = Detector()
    for batch in Feed(20 * keys, keys=keys).batches():
        detector.process(**batch)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state")
        yield Row(f"`save`, {keys:,} keys", cpu_seconds(lambda: detector.save(path)), "CPU s")
        yield Row(f"`load`, {keys:,} keys", cpu_seconds(lambda: Detector.load(path)), "CPU s")


def simulating(events: int) -> Iterator[Row]:
    for name in ("sensors", "transactions", "blobs"):
        seconds = cpu_seconds(lambda name=name: sum(map(len, simulator.feed(name, events))))
        yield Row(f"simulator, {name}", events / seconds, RATE)


def measure(quick: bool) -> Iterator[Row]:
    events = 500_000 if quick else 2_000_000
    yield from marks(events)
    if not quick:
        yield from untuned(events)
        yield from saving(100_000)
        yield from simulating(events)
