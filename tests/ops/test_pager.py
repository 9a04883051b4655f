"""Simulator, Kafka, the command, Prometheus, Alertmanager and a webhook, all real."""

import contextlib
import json
import re
import time

import msgspec
import pyarrow as pa
import pytest
import yaml

import simulator
from stream_detector.connectors.kafka.sink import TopicWriter
from tests.support.broker import free_port
from tests.support.command import COMMAND, wait_for
from tests.support.monitoring import (
    Monitoring,
    Scrape,
    get,
    rules,
    running,
    shipped,
    succeed,
    tool,
)

CALM = 200  # readings of each sensor before the fault
INCIDENT, STORM, SILENT = (
    f"StreamDetector{n}" for n in ("Incident", "IncidentStorm", "FeedSilent")
)


class Stack(contextlib.ExitStack):
    """The Compose stack's own commands, with this machine's addresses."""

    def __init__(self, broker, folder):
        super().__init__()
        self.folder, self.workers = folder, []
        self.readings = broker.url(broker.topic(partitions=4))
        self.incidents = broker.url(broker.topic())
        self.writer = self.enter_context(contextlib.closing(TopicWriter(self.readings)))
        self.sent = 0

    def start(self, service, *arguments, address=""):
        command = yaml.safe_load(shipped("compose.yml"))["services"][service]["command"]
        local = {
            "kafka://kafka:9092/readings": self.readings,
            "kafka://kafka:9092/incidents": self.incidents,
            "0.0.0.0:8000": address,
        }
        words = [local.get(word, word) for word in command.split()]
        assert not re.search(r"kafka:9092|0\.0\.0\.0", " ".join(words))
        self.enter_context(running(*COMMAND, *words, *arguments))

    def start_detectors(self, *services):
        for service in services:
            address = f"127.0.0.1:{free_port()}"
            self.start(service, "--incident-linger=4s", "--snapshot-interval=5", address=address)
            self.workers.append(f"http://{address}")
        wait_for(lambda: all(get(f"{url}/readyz")[0] == 200 for url in self.workers))

    def monitor(self):
        return self.enter_context(Monitoring(self.folder, self.workers))

    def total(self, name):
        return sum(Scrape(url).sum(name) for url in self.workers)

    def send(self, table):
        """Returns once the events are scored."""
        self.writer.send(list(map(msgspec.json.encode, table.to_pylist())), table["sensor_id"])
        self.writer.flush()
        self.sent += len(table)
        wait_for(lambda: self.total("events_total") >= self.sent)


@pytest.fixture
def stack(broker, tmp_path):
    with Stack(broker, tmp_path) as stack:
        yield stack


def fleet(keys, readings, fault):
    chunks = simulator.feed("sensors", keys * readings, keys=keys, fault_rate=0, inject=[fault])
    return pa.concat_tables(chunk.table() for chunk in chunks)


def test_a_fault_pages_by_name_then_resolves_and_a_stopped_feed_pages_once(stack):
    events = fleet(10, CALM + 120, f"stuck:pump-0003@{CALM}/60")
    stack.start_detectors("detector-1")
    stack.send(events[: 10 * CALM])
    monitoring = stack.monitor()
    assert not monitoring.firing(INCIDENT)

    stack.send(events[10 * CALM : 10 * (CALM + 60)])
    wait_for(lambda: monitoring.sent(INCIDENT))
    [page] = monitoring.sent(INCIDENT)
    assert {alert["labels"]["key"] for alert in page["alerts"]} == {"pump-0003"}
    assert "stuck" in [alert["labels"]["kind"] for alert in page["alerts"]]
    assert page["alerts"][0]["annotations"]["summary"].startswith("pump-0003: ")

    stack.send(events[10 * (CALM + 60) :])
    wait_for(lambda: monitoring.sent(INCIDENT, "resolved"))
    [resolution] = monitoring.sent(INCIDENT, "resolved")
    assert {alert["labels"]["key"] for alert in resolution["alerts"]} == {"pump-0003"}

    wait_for(lambda: monitoring.sent(SILENT) and monitoring.firing(SILENT))
    assert [alert["metric"]["alertname"] for alert in monitoring.query("ALERTS")] == [SILENT]


def test_a_thousand_sensors_failing_at_once_send_one_notification(stack):
    events = fleet(1000, CALM + 60, f"stuck:*@{CALM}/60")
    stack.start_detectors("detector-1")
    stack.send(events[: 1000 * CALM])
    wait_for(lambda: not Scrape(stack.workers[0]).named())
    monitoring = stack.monitor()

    stack.send(events[1000 * CALM :])
    wait_for(lambda: monitoring.sent(STORM))
    time.sleep(12)  # a second notification would be due after the group interval, here 10 s
    assert stack.total("open_incidents") > 900
    assert len(monitoring.firing(INCIDENT)) > 20  # the named ones, and one for the rest
    [page] = [note for note in monitoring.notifications if note not in monitoring.sent(SILENT)]
    assert page["commonLabels"]["alertname"] == STORM
    assert "pump-0" in page["commonAnnotations"]["description"]


def test_named_incidents_move_to_a_joining_worker(stack):
    stack.start_detectors("detector-1")
    stack.send(fleet(16, CALM + 60, f"stuck:*@{CALM}/60"))
    stack.start_detectors("detector-2")

    def shared_out():
        first, second = (Scrape(url).named() for url in stack.workers)
        return first and second and len(first + second) == len({*first, *second}) == 16

    wait_for(shared_out)
    assert stack.total("open_incidents") == 16
    assert stack.total("events_total") == stack.sent  # the replay is not counted again


def test_every_query_of_the_dashboard_and_the_rules_works_on_a_real_run(stack):
    stack.start_detectors("detector-1", "detector-2")
    monitoring, began = stack.monitor(), time.time()
    stack.start("simulator", "--rate=8000", f"--inject=stuck:pump-000*@{CALM}/900")
    wait_for(lambda: stack.total("open_incidents"))
    stack.writer.send([b"not json"])
    stack.writer.flush()

    dashboard = json.loads(shipped("grafana/dashboards/stream-detector.json"))
    jobs = dashboard["templating"]["list"][-1]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", jobs).groups()
    [job] = monitoring.api(f"label/{label}/values", **{"match[]": metric})
    panels = [
        target["expr"].replace("$job", job).replace("$__rate_interval", "5s")
        for panel in dashboard["panels"]
        for target in panel.get("targets", [])
    ]

    def graph(query):
        return monitoring.api("query_range", query=query, start=began, end=time.time(), step=0.5)

    for query in panels:
        may_be_empty = "restore_progress" in query  # an empty partition is restored at once
        wait_for(lambda query=query, empty=may_be_empty: graph(query)["result"] or empty, 60)

    expressions = [rule["expr"] for rule in rules()]
    for expression in expressions:
        monitoring.query(expression)
    loaded = [rule for group in monitoring.api("rules")["groups"] for rule in group["rules"]]
    assert [rule["health"] for rule in loaded] == ["ok"] * len(expressions)

    # A misspelt name is no error to Prometheus, only an alert that never fires.
    scrape = Scrape(stack.workers[0])
    exported = {sample.name for family in scrape.families for sample in family.samples}
    exported |= {family.name for family in scrape.families if family.type == "gauge"}
    assert set(re.findall(r"(?<!:)stream_detector_\w+", " ".join(panels + expressions))) <= exported
    succeed(tool("promtool"), "check", "metrics", input=scrape.text)
