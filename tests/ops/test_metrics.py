"""A real detector and server, with the test in the place of the run loop and the clock."""

import re
import threading

import numpy as np
import pyarrow as pa
import pytest

from stream_detector import Detector
from stream_detector.connectors.ports import Telemetry
from stream_detector.events.batch import Batch, Control, Reject
from stream_detector.events.roles import Roles
from stream_detector.service.loop import score_batch
from stream_detector.service.metrics import Metrics, serve
from tests.support.monitoring import DEPLOY, Scrape, get, succeed, tool

ROLES = Roles(features=("flow", "heat"), key=("sensor",))
PUMPS = [f"pump-{number}" for number in range(6)]
LINGER = 120


class Worker:
    def __init__(self, named, **settings):
        self.now = 0.0
        self.telemetry = Telemetry()
        self.metrics = Metrics(self.telemetry, named, LINGER, clock=lambda: self.now)
        self.server = serve(self.metrics, "0")
        self.detectors = {0: Detector(false_incident_rate=1e-7, silent=False, **settings)}
        self.random = np.random.default_rng(1)

    def read(self, keys, heat=0.0, after=1.0, partition=0, **rest):
        """One noisy reading for each entry of `keys`, hotter than usual by `heat`."""
        values = self.random.normal(50, 1, (len(keys), 2))
        values[:, 1] += heat
        keys = pa.array(keys, pa.string())
        batch = Batch(ROLES, values, np.arange(len(keys)), 0, keys, partition=partition, **rest)
        result = score_batch(self.detectors[partition], batch)
        self.metrics.observe(batch, result, 0.02)
        self.idle(after)
        return result

    def idle(self, seconds):
        self.now += seconds
        self.metrics.tick(self.detectors)

    def scrape(self):
        return Scrape(self.server.url)


@pytest.fixture
def start():
    workers = []

    def start(named=0, keys=PUMPS, **settings):
        workers.append(Worker(named, **settings))
        workers[-1].read(keys * 500)
        return workers[-1]

    yield start
    for worker in workers:
        worker.server.close()


def counters(scrape):
    families = (f for f in scrape.families if f.type != "gauge" and "process" not in f.name)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def test_counts_match_the_results(start):
    worker = start(keys=[])
    before = counters(worker.scrape())
    assert set(before.values()) == {0}

    times = np.datetime64("2026-01-01", "ns") + np.arange(3000) * np.timedelta64(1, "s")
    results = [
        worker.read(PUMPS * 500, times=times),
        worker.read(PUMPS[:3], heat=np.array([1000, np.nan, np.inf])),
        worker.read([], rejects=[Reject(1, "syntax", ""), Reject(2, "syntax", "")]),
        worker.read(["new"]),
    ]
    scrape = worker.scrape()
    assert counters(scrape).keys() == before.keys()
    assert scrape.sum("events_total") == 3004
    assert scrape.sum("rejects_total", reason="syntax") == scrape.sum("rejects_total") == 2
    assert scrape.sum("missing_values_total") == 2
    assert scrape.sum("anomalies_total") == sum(result.anomaly.sum() for result in results) > 0
    assert scrape.sum("warming_events_total") == sum(result.warming.sum() for result in results)
    assert scrape.sum("incidents_opened_total") == scrape.sum("open_incidents") == 1
    assert (scrape.sum("keys", status="ready"), scrape.sum("keys", status="warming")) == (6, 1)
    assert scrape.sum("event_time_seconds") == 1767225600 + 2999

    scores = np.concatenate([result.score[~result.warming] for result in results])
    for bucket in scrape.samples("score_bucket"):
        assert bucket.value == np.sum(scores <= float(bucket.labels["le"]))
    assert scrape.sum("score_sum") == pytest.approx(scores.sum())
    assert [scrape.sum("batch_duration_seconds_bucket", le=le) for le in ("0.01", "0.025")] == [
        0,
        3,
    ]


def test_by_default_an_incident_shows_but_no_key_does(start):
    worker = start()
    calm = worker.scrape()
    assert not calm.samples("unnamed_incident_score")
    worker.read(PUMPS, heat=1000)
    worker.read([f"pump-new-{number}" for number in range(5000)])

    scrape = worker.scrape()
    assert len(scrape.samples("unnamed_incident_score")) == 1
    assert "pump" not in scrape.text
    assert len(scrape.text.splitlines()) == len(calm.text.splitlines()) + 1


def test_the_worst_incidents_are_named_and_one_series_stands_for_the_rest(start):
    worker = start(named=2)
    result = worker.read(PUMPS[:4], heat=np.array([1e3, 1e5, 1e4, 1e6]))
    peaks = sorted(((incident.peak, incident.key) for incident in result.incidents), reverse=True)

    scrape = worker.scrape()
    assert [(s.value, s.labels["key"]) for s in scrape.samples("incident_score")] == peaks[:2]
    assert {sample.labels["feature"] for sample in scrape.samples("incident_score")} == {"heat"}
    assert scrape.sum("unnamed_incident_score") == peaks[2][0]
    assert scrape.sum("open_incidents") == 4


def test_an_incident_within_one_batch_lingers_and_then_goes(start):
    worker = start(named=5)
    result = worker.read(["pump-3"] * 500, heat=np.r_[1000, np.zeros(499)])
    assert [incident.status for incident in result.incidents] == ["opened", "closed"]

    worker.idle(LINGER - 2)
    assert worker.scrape().named() == ["pump-3"]
    assert worker.scrape().sum("open_incidents") == 0
    worker.idle(2)
    assert worker.scrape().named() == []


def test_a_lasting_incident_shows_until_it_closes(start):
    worker = start(named=5)
    worker.read(["pump-3"] * 20, heat=100, after=10 * LINGER)
    assert worker.scrape().named() == ["pump-3"]
    worker.read([], control=Control("accept", "pump-3", 0))
    assert worker.scrape().named() == []
    assert worker.scrape().sum("accepted_shifts_total") == 1


@pytest.mark.parametrize("calm_readings", [0, 500], ids=["open", "lingering"])
def test_an_evicted_key_is_gone_at_the_next_scrape(start, calm_readings):
    worker = start(named=5, max_keys=8)
    worker.read(["pump-3"], heat=1000)
    worker.read(["pump-3"] * calm_readings)
    assert worker.scrape().named() == ["pump-3"]

    for number in range(200):
        if "pump-3" in worker.detectors[0]:
            worker.read([f"newer-{number}"] * 1000, after=0)
    assert "pump-3" not in worker.scrape().named()
    assert worker.scrape().sum("evictions_total") == worker.detectors[0].stats().evictions > 0


def test_series_follow_a_partition_and_counters_stay(start):
    loser, gainer = start(named=5, max_keys=8), start(named=5, keys=[])
    loser.read([f"one-off-{number}" for number in range(20)])
    loser.read(["pump-3"], heat=1000)
    before = loser.scrape()
    assert before.named() == ["pump-3"] and before.sum("evictions_total") > 0

    gainer.detectors[1] = Detector.from_bytes(loser.detectors.pop(0).to_bytes())
    gainer.telemetry.restoring[1] = 0.5
    loser.idle(0)
    gainer.idle(0)
    assert loser.scrape().named() == gainer.scrape().named() == []
    assert loser.scrape().sum("keys") == 0
    assert counters(loser.scrape()) == counters(before)
    assert gainer.scrape().sum("restore_progress_ratio", partition="1") == 0.5

    del gainer.telemetry.restoring[1]
    gainer.idle(0)
    assert gainer.scrape().named() == ["pump-3"]
    assert set(counters(gainer.scrape()).values()) == {0}


def test_odd_keys_stay_text_and_promtool_accepts_the_scrape(start):
    keys = ['a"} 1\nforged_metric 1', "back\\slash\r\0", "Kühlturm ☃", None]
    worker = start(named=10, keys=keys)
    worker.detectors[1] = Detector.from_bytes(worker.detectors[0].to_bytes())
    worker.telemetry.lag.update({0: 7, 1: 0})
    for partition in (0, 1):  # one key on two partitions must not give one series twice
        worker.read(keys, heat=1000, partition=partition)

    scrape = worker.scrape()
    assert set(scrape.named()) == {key or "" for key in keys}
    labels = [tuple(sample.labels.values()) for sample in scrape.samples("incident_score")]
    assert len(labels) == len(set(labels))
    assert scrape.sum("lag_events", partition="0") == 7
    succeed(tool("promtool"), "check", "metrics", input=scrape.text)


def test_a_scrape_touches_no_detector(start, monkeypatch):
    worker = start(named=5)
    worker.read(["pump-3"], heat=1000)
    state, threads = worker.detectors[0].to_bytes(), set()

    def watched(detector, name):
        threads.add(threading.current_thread())
        return object.__getattribute__(detector, name)

    monkeypatch.setattr(Detector, "__getattribute__", watched)
    worker.idle(1)
    assert worker.scrape().named() == ["pump-3"]
    assert threads == {threading.current_thread()}
    assert worker.detectors[0].to_bytes() == state


def test_health_follows_the_loop_and_readiness_the_keeper():
    worker = Worker(named=0)

    def status():
        return [get(f"{worker.server.url}/{path}")[0] for path in ("healthz", "readyz")]

    with worker.server:
        worker.now += 600
        assert status() == [200, 503]
        worker.telemetry.ready = True
        worker.idle(1)
        assert status() == [200, 200]
        worker.now += 61
        assert status() == [503, 200]
        assert worker.scrape().sum("healthy") == 0
        worker.idle(0)
        assert status() == [200, 200]


def test_the_manual_lists_every_metric(start):
    page = (DEPLOY.parent / "docs/metrics.md").read_text()
    for name in re.findall(r"# TYPE stream_detector_(?!process_)(\w+)", start().scrape().text):
        assert f"`{name}`" in page
