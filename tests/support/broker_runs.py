"""Feeds for a real broker, and runs of the command against it."""

import json
import subprocess
import sys

import numpy as np
from kafka import KafkaProducer, TopicPartition

from stream_detector.cli.main import execute
from tests.support.broker import free_port
from tests.support.monitoring import get

START_MS = 1_700_000_000_000
# A killed worker is noticed sooner, and its open transaction aborted sooner, than by default.
QUICK = ["-X", "session.timeout.ms=3000", "-X", "transaction.timeout.ms=4000"]


def readings(count, keys=4, seed=0, first=0):
    """Each key reads once a second, with a spike in every 997th event."""
    noise = np.random.default_rng([seed, first]).normal(size=(count, 2)).round(4).tolist()
    return [
        {
            "time": START_MS + number // keys * 1000,
            "sensor": f"pump-{number % keys}",
            "temp": 50 + temp + 40 * (number % 997 == 996),
            "flow": 10 + flow,
        }
        for number, (temp, flow) in enumerate(noise, first)
    ]


def produce(broker, topic, events, partition=None, **settings):
    """By the stock producer. An event is a dict, keyed by its sensor, or the bytes of a value."""
    with KafkaProducer(bootstrap_servers=broker.servers, linger_ms=20, **settings) as producer:
        for event in events:
            key = b"raw"
            if isinstance(event, dict):
                key, event = event["sensor"].encode(), json.dumps(event).encode()
            producer.send(topic, event, key, partition=partition)


def results(broker, topic):
    """Sorted by their place in the input, and otherwise in the order written."""
    records = [json.loads(message.value) for message in broker.read(topic)]
    return sorted(records, key=lambda record: (record["key"] or "", record["position"]))


def run_to_end(broker, source, sink, *options):
    """In this process. The exit status."""
    to = sink if sink == "-" or "/" in str(sink) else broker.url(sink)
    words = ["run", broker.url(source), "--to", to, "--emit", "all", "--until-end", *options]
    return execute([str(word) for word in words])


def committed(broker, group, topic):
    offsets = broker.admin.list_group_offsets(group)[group]
    return {place.partition: at.offset for place, at in offsets.items() if place.topic == topic}


def delete_before(broker, topic, offset):
    broker.admin.delete_records({TopicPartition(topic, 0): offset})


class Worker:
    """`stream-detector run` in a process of its own. `patch` is Python that runs before it."""

    def __init__(self, log, *arguments, patch=""):
        self.log, self.address = log, f"127.0.0.1:{free_port()}"
        program = f"{patch}\nfrom stream_detector.cli.main import main\nmain()"
        command = [sys.executable, "-c", program, "run", *arguments, "--listen", self.address]
        with open(log, "ab") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0, self.log.read_text()

    def get(self, path):
        """The body, or None unless the answer is 200."""
        assert self.process.poll() is None, self.log.read_text()
        status, text = get(f"http://{self.address}{path}")
        return text if status == 200 else None

    def metric(self, name):
        """The values of the series that have this name, less its prefix."""
        lines = (self.get("/metrics") or "").splitlines()
        starts = (f"stream_detector_{name} ", f"stream_detector_{name}{{")
        return [float(line.split()[-1]) for line in lines if line.startswith(starts)]
