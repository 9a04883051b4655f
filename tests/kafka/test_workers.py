"""Workers that keep running: sharing partitions, static membership, health and back-pressure."""

import json
import subprocess
import sys

from stream_detector.connectors.kafka.sink import TopicWriter
from tests.support.broker import Broker
from tests.support.broker_runs import Worker, committed, produce, readings, results, run_to_end
from tests.support.command import wait_for

STOP_WHILE_LOADING = """
import signal
from stream_detector.connectors.kafka.snapshots import StateTopic
load = StateTopic.load
def stop_and_load(*arguments):
    signal.raise_signal(signal.SIGTERM)
    return load(*arguments)
StateTopic.load = stop_and_load
"""
TELL_LOADS = """
from stream_detector.connectors.kafka.snapshots import StateTopic
load = StateTopic.load
StateTopic.load = lambda *arguments: print("loading", flush=True) or load(*arguments)
"""


def test_an_open_incident_follows_its_partition_and_leaves_the_metrics(broker, tmp_path):
    source, keys = broker.topic(2), 8
    options = [broker.url(source), "--to", broker.url(f"{source}.out"), "--name-incidents", "20"]
    options += ["--incident-linger", "1h"]
    fault = [event | {"temp": event["temp"] + 100} for event in readings(80, keys, first=800)]

    def changes(status):
        records = results(broker, f"{source}.out")
        return {each["id"] for each in records if each["status"] == status and each["position"]}

    with Worker(tmp_path / "first.log", *options, patch=TELL_LOADS) as first:
        wait_for(lambda: first.get("/readyz"))
        produce(broker, source, readings(800, keys) + fault)
        wait_for(lambda: first.metric("events_total") == [880] and len(changes("opened")) >= keys)
        wait_for(lambda: first.metric("lag_events") == [0, 0])
        wait_for(lambda: len(first.metric("incident_score")) >= keys)
        assert first.get("/healthz")
        assert first.metric("commits_total") > [0]
        [opened] = first.metric("open_incidents")
        with Worker(tmp_path / "second.log", *options) as second:
            wait_for(lambda: second.get("/readyz") and second.metric("open_incidents") > [0])
            [moved] = second.metric("open_incidents")
            wait_for(lambda: first.metric("open_incidents") == [opened - moved])
            wait_for(lambda: len(first.metric("incident_score")) < keys)
            assert first.metric("events_total") == [880]
            wait_for(lambda: first.metric("rebalances_total") > [1])
            produce(broker, source, readings(2000, keys, first=880))
            wait_for(lambda: len(changes("opened") & changes("closed")) >= keys)
            assert second.metric("warming_events_total") == [0]
            assert first.log.read_text().count("loading") == 2  # what it kept was not loaded again
            second.stop()
        first.stop()


def test_a_worker_stops_cleanly_while_it_loads_a_snapshot(broker, tmp_path):
    source = broker.topic()
    produce(broker, source, readings(300))
    assert run_to_end(broker, source, f"{source}.out") == 0
    with Worker(tmp_path / "worker.log", broker.url(source), patch=STOP_WHILE_LOADING) as worker:
        assert worker.process.wait(60) == 0
    assert "stopped after no new events" in worker.log.read_text()


def test_a_static_member_restarts_without_a_rebalance_and_fences_its_twin(broker, tmp_path):
    source = broker.topic(2)

    def worker(log, name):
        static = ["-X", f"group.instance.id={name}", "-X", "session.timeout.ms=120000"]
        places = [broker.url(source), "--to", broker.url(f"{source}.out"), "--emit", "all"]
        return Worker(tmp_path / log, *places, *static)

    def has_one_partition(each):
        return each.get("/readyz") and len(each.metric("lag_events")) == 1

    with worker("a.log", "a") as steady, worker("b.log", "b") as old:
        wait_for(lambda: has_one_partition(steady) and has_one_partition(old))
        rebalances = steady.metric("rebalances_total")
        with worker("b2.log", "b") as new:
            wait_for(lambda: has_one_partition(new))
            produce(broker, source, readings(800, keys=8))
            assert old.process.wait(120) != 0
            assert "group.instance.id" in old.log.read_text()
            wait_for(lambda: len(broker.read(f"{source}.out")) >= 800)
            assert len({each["id"] for each in results(broker, f"{source}.out")}) == 800
            assert steady.metric("rebalances_total") == rebalances


def test_results_reach_another_cluster_and_a_lost_source_turns_the_worker_unready(broker, tmp_path):
    sink = broker.topic()
    with Broker() as other:
        source = other.topic()
        produce(other, source, readings(300))
        places = [other.url(source), "--to", broker.url(sink), "--emit", "all"]
        with Worker(tmp_path / "worker.log", *places) as worker:
            wait_for(lambda: worker.metric("events_total") == [300])
            wait_for(lambda: committed(other, f"stream-detector.{source}", source) == {0: 300})
            assert {each["id"] for each in results(broker, sink)} == {f"0-{n}" for n in range(300)}
            assert worker.get("/readyz")
            other.stop()
            wait_for(lambda: not worker.get("/readyz"))
            assert worker.get("/healthz")
    assert "at least once" in worker.log.read_text()
    assert "out of reach" in worker.log.read_text()


def test_a_slow_sink_holds_the_source_back_and_loses_nothing(broker):
    source, count = broker.topic(), 30_000
    events = readings(count)
    writer = TopicWriter(broker.url(source))
    writer.send([json.dumps(event) for event in events], [event["sensor"] for event in events])
    writer.close()
    words = ["run", broker.url(source), "--emit", "all", "--until-end", "--quiet"]
    command = [sys.executable, "-m", "stream_detector", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        lines = []
        for line in process.stdout:
            lines.append(line)
            if len(lines) % 3000 == 1:  # a pipe holds far fewer than 2,000 of these lines
                assert committed(broker, f"stream-detector.{source}", source)[0] < len(lines) + 2000
    assert process.returncode == 0
    assert [json.loads(line)["position"] for line in lines] == list(range(count))
