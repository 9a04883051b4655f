import threading
import tracemalloc
import urllib.error
import urllib.request
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from stream_detector import Detector, Incident, Result
from stream_detector.events.batch import Batch, Reject
from stream_detector.events.roles import Roles
from stream_detector.service.live import LiveView, watch
from tests.support.command import start, wait_for
from tests.support.live import live_run, noise

SPIKE = np.array([[90.0, 50.0]])


@pytest.fixture
def run():
    with live_run() as run:
        yield run


def status_of(url, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def test_an_incident_keeps_its_reason_from_opening_to_close(run):
    assert run.get("/api/overview")["events"] == 0
    run.send(noise(1200), ["a", "b"] * 600, rejects=[Reject(3, "syntax", "")])
    run.send(SPIKE, ["b"])
    overview = run.get("/api/overview")
    assert (overview["events"], overview["rejects"], overview["keys"]["ready"]) == (1201, 1, 2)
    worst = overview["open"][0]
    top = worst["incident"]["reason"]["features"][0]
    assert (worst["incident"]["key"], worst["serial"]) == ("b", 1200)
    assert (top["feature"], top["actual"]) == ("temp", 90)

    run.send(noise(1200, seed=1), ["a", "b"] * 600)
    closed = {entry["incident"]["id"]: entry for entry in run.get("/api/overview")["closed"]}
    assert closed[worst["incident"]["id"]]["incident"]["reason"] == worst["incident"]["reason"]


def test_a_key_shows_what_the_detector_saw_and_expected(run):
    values = noise(1200)
    values[-2, 1] = np.nan
    run.send(values, ["a", "b"] * 600)
    facts = run.get("/api/key", key="a")
    events, (result,) = facts["events"], run.results
    assert events["serials"] == list(range(400, 1200, 2))
    assert events["values"][0] == values[400::2, 0].tolist() and events["values"][1][-1] is None
    assert events["low"][0] == result.low[400::2, 0].tolist()
    assert events["high"][0] == result.high[400::2, 0].tolist()
    assert (facts["model"]["status"], facts["model"]["events"]) == ("ready", 600)
    centre = np.average(facts["model"]["centroids"], axis=1, weights=facts["model"]["weights"])
    assert centre == pytest.approx([50, 50], abs=0.5)
    assert run.get("/api/key", key="a", around=100)["events"]["serials"][0] == 0
    assert run.get("/api/key", key="c").keys() == {"features", "shown", "incidents"}


def test_detectors_are_touched_only_on_the_loops_thread_and_not_changed(run, monkeypatch):
    run.send(noise(600), ["a"] * 600)
    run.send(SPIKE, ["a"])
    before, threads = run.keeper.detectors[0].to_bytes(), set()

    def noting(detector, name):
        threads.add(threading.current_thread())
        return object.__getattribute__(detector, name)

    with monkeypatch.context() as patch:
        patch.setattr(Detector, "__getattribute__", noting)
        assert run.get("/api/overview")["open"] and run.get("/api/key", key="a")["model"]
    assert threads == {run.thread}
    assert run.keeper.detectors[0].to_bytes() == before


def test_a_failing_question_does_not_end_the_run(run):
    with pytest.raises(ZeroDivisionError):
        run.view.ask(lambda: 1 / 0)
    assert run.get("/api/overview")["events"] == 0


def test_a_busy_loop_is_reported_and_abandoned_questions_cost_it_nothing(monkeypatch):
    monkeypatch.setattr(watch, "PATIENCE", 0.01)
    asked = []
    with closing(LiveView()) as view:
        assert status_of(f"{view.url}/api/overview") == 503
        with pytest.raises(TimeoutError):
            view.ask(lambda: asked.append(1))
        view.tick({})
    assert not asked


def test_a_fast_feed_pays_for_bands_only_while_a_page_is_open(run, monkeypatch):
    def bands_made():
        run.send(noise(100), ["a"] * 100)
        return run.results[-1].low is not None

    assert bands_made()
    monkeypatch.setattr(watch, "FAST", -1)
    wait_for(lambda: not bands_made())
    assert run.get("/api/key", key="a")["events"]["low"][0][-1] is None
    wait_for(bands_made)
    assert run.get("/api/key", key="a")["events"]["low"][0][-1] < 50


def test_requests_are_checked(run):
    url = run.view.url
    assert url.startswith("http://127.0.0.1:")
    assert status_of(url, Host="localhost") == 200
    assert status_of(f"{url}/api/overview", Host="rebound.example") == 403
    assert status_of(f"{url}/api/key?around=soon") == 400
    assert status_of(f"{url}/../watch.py") == 404
    with urllib.request.urlopen(url) as response:
        policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_memory_is_flat_when_every_event_has_a_new_key_and_many_an_incident():
    count, view, held = 20_000, watch.Watch(), []
    flags, values = np.zeros(count, bool), np.zeros((count, 20))
    result = Result(values[:, 0], flags, flags, flags, None, None, None, low=values, high=values)
    common = {"status": "opened", "kind": "level", "severity": "warning", "peak": 9.0}
    common |= {"time": None, "opened": None, "anomalies": 1, "feature": None}
    tracemalloc.start()
    for number in range(24):
        serials = np.arange(number * count, (number + 1) * count)
        keys = pa.array(serials).cast(pa.string())
        result.incidents = [Incident(id=k, key=k, **common) for k in keys[:1000].to_pylist()]
        view.observe(Batch(Roles(features=("x",) * 20), values, serials, 0, keys), result, 0.0)
        held.append(tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes())
    tracemalloc.stop()
    assert held[23] - held[11] < 2**20


def test_run_serves_the_page_while_its_input_lasts():
    with start("run", "sim://sensors?keys=5", "--ui", "--speed", 6000) as process:
        try:
            url = next(line for line in process.stderr if "live view at" in line).split()[-1]
            wait_for(lambda: status_of(f"{url}/api/key?key=pump-0001") == 200, 180)
            assert status_of(f"{url}/plotly.js") == 200
        finally:
            process.terminate()
        assert process.wait(60) == 0
