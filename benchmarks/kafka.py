"""Kafka to Kafka, exactly once, on a real broker. CPU time includes start-up unless told."""

import importlib.util
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from kafka import KafkaConsumer

import simulator
from benchmarks import kafka_peers
from benchmarks.common import Row, Usage, cpu_seconds, run_command
from stream_detector import Detector
from stream_detector.cli.main import execute
from stream_detector.connectors.kafka.internals import read_whole_batches
from stream_detector.connectors.kafka.sink import TopicWriter
from stream_detector.connectors.writers import json_lines
from stream_detector.events.roles import Roles
from stream_detector.service.snapshots import Manifest, Snapshot, write_snapshot
from tests.support.broker import Broker
from tests.support.broker_registry import LocalRegistry, record
from tests.support.broker_runs import Worker
from tests.support.command import wait_for

RATE = "events/CPU s"
FEATURES = tuple(f"x{number}" for number in range(1, 9))
EVENT_BYTES = 190  # as `batch.size` counts one of these events


def tables(events: int, keys: int) -> Iterator[pa.Table]:
    for chunk in simulator.feed("blobs", events, keys=keys, features=8, fault_rate=1e-4):
        yield chunk.table().select(["time", "key", *FEATURES])


def as_json(table: pa.Table) -> list[bytes]:
    return json_lines(table).splitlines()


def fill(
    broker: Broker,
    events: int,
    keys: int = 1000,
    partitions: int = 1,
    batch: int = 100,
    encode: Callable[[pa.Table], list[bytes]] = as_json,
) -> str:
    """A topic of lz4 batches of about `batch` records."""
    topic = broker.topic(partitions)
    writer = TopicWriter(broker.url(topic), {"batch.size": batch * EVENT_BYTES})
    for table in tables(events, keys):
        writer.send(encode(table), table["key"])
    writer.close()
    return topic


def words(broker: Broker, topic: str, group: str = "") -> list[str]:
    group = group or f"group-{uuid.uuid4()}"
    return ["run", broker.url(topic), "--to", broker.url(group), "--group", group, "--until-end"]


def run(broker: Broker, topic: str, *options: str, group: str = "") -> Usage:
    return run_command(*words(broker, topic, group), *options)


def cpu_without_start_up(broker: Broker, topic: str, *options: str) -> float:
    """The best of three runs in this process. Start-up varies by more than a small run costs."""

    def work() -> None:
        if execute([*words(broker, topic), "--quiet", *options]):
            raise RuntimeError(f"the run on {topic} failed")

    return cpu_seconds(work)


def throughput(broker: Broker, events: int) -> Iterator[Row]:
    topic = fill(broker, events, partitions=2)
    alone = run(broker, topic)
    path, ours = "Kafka to Kafka, exactly once, batches of 100", events / alone.cpu_seconds
    few = events // 50
    peer = (broker.servers, fill(broker, few, keys=4), broker.topic(), few)
    yield Row(path, ours, RATE, "kafka-python + json + river", kafka_peers.plain_consumer(*peer))
    if importlib.util.find_spec("quixstreams"):
        yield Row(path, ours, RATE, "Quix Streams + river", kafka_peers.quix_streams(*peer))
    everything = run(broker, topic, "--emit", "all")
    yield Row("Kafka to Kafka, --emit all", events / everything.cpu_seconds, RATE)
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda _: run(broker, topic, group=f"{topic}-two"), range(2)))
    pair = events / max(each.wall_seconds for each in both)
    yield Row("Kafka, two workers", pair, "events/s", "one worker", events / alone.wall_seconds)


def other_inputs(broker: Broker, events: int) -> Iterator[Row]:
    singles = events // 10
    spent = cpu_without_start_up(broker, fill(broker, singles, batch=1))
    yield Row("Kafka, one-record batches (without start-up)", singles / spent, RATE)
    stamp = {"type": "long", "logicalType": "timestamp-millis"}
    with LocalRegistry() as registry:
        frame = registry.register(
            record(time=stamp, key="string", **dict.fromkeys(FEATURES, "double"))
        )
        topic = fill(broker, events, encode=lambda table: list(map(frame, table.to_pylist())))
        spent = cpu_without_start_up(broker, topic, "--schema-registry", registry.url)
    yield Row("Kafka, Avro (without start-up)", events / spent, RATE)
    usage = run_command(
        "simulate", "sensors", "--events", str(4 * events), "--to", broker.url("sim")
    )
    yield Row("simulate to Kafka", 4 * events / usage.cpu_seconds, RATE)


def snapshot_cost(broker: Broker, events: int, interval: float) -> Iterator[Row]:
    """`interval` is short enough for several snapshots to fall within a run."""
    topic = fill(broker, events, keys=10_000, batch=2000)
    never, often = (
        cpu_without_start_up(broker, topic, "--snapshot-interval", str(each))
        for each in (1e6, interval)
    )
    lost = 100 * (1 - never / often)
    yield Row(f"Kafka, 10,000 keys, a snapshot every {interval:g} s", lost, "% of throughput")
    extra = 100 * (often / never - 1) * interval / 60
    yield Row("the same at the default 60 s (calculated)", extra, "% of throughput")


def restore(broker: Broker, keys: int, folder: Path) -> Iterator[Row]:
    detector = Detector()
    for chunk in simulator.feed("blobs", keys * 60, keys=keys, features=8):  # past the warm-up
        detector.process(chunk.values, chunk.keys, chunk.times, features=FEATURES)
    write_snapshot(folder, Snapshot(Manifest(roles=Roles(features=FEATURES)), detector.to_bytes()))
    topic = fill(broker, keys, keys=keys)
    run(broker, topic, "--seed-state", str(folder), group=topic + "-restore")
    usage = run(broker, topic, group=topic + "-restore")
    yield Row(f"Kafka, start and restore a partition of {keys:,} keys", usage.wall_seconds, "s")


class _Result(msgspec.Struct, gc=False):
    time: datetime


def latency(broker: Broker, seconds: int, folder: Path) -> Iterator[Row]:
    """From a message's own timestamp to a read_committed reader's receipt of its result."""
    topic, sink, rate, step = broker.topic(6), broker.topic(6), 20_000, 200
    table = pa.concat_tables(tables(rate * seconds, 1000)).drop_columns("time").combine_chunks()
    values, keys = pa.array(as_json(table)), table["key"].chunk(0)

    def produce() -> None:
        writer, started = TopicWriter(broker.url(topic)), time.monotonic()
        for first in range(0, len(values), step):
            time.sleep(max(0, started + first / rate - time.monotonic()))
            writer.send(values[first : first + step], keys[first : first + step])
        writer.close()

    options = ["--to", broker.url(sink), "--emit", "all", "--snapshot-interval", "10"]
    settings = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    with (
        Worker(folder / "worker.log", broker.url(topic), *options) as worker,
        KafkaConsumer(sink, bootstrap_servers=broker.servers, **settings) as consumer,
    ):
        read_whole_batches(consumer)
        wait_for(lambda: worker.get("/readyz"))
        threading.Thread(target=produce).start()
        received, count = [], 0
        while count < len(values) and worker.process.poll() is None:
            for blocks in consumer.poll(100).values():
                received += [(time.time(), block.messages.values) for block in blocks]
                count += sum(len(block.messages) for block in blocks)
    decode = msgspec.json.Decoder(_Result).decode
    delays = [at - decode(each).time.timestamp() for at, got in received for each in got.tolist()]
    settled = delays[2 * rate :]  # the first two seconds include agreeing on the roles
    p50, p99 = (1000 * np.percentile(settled, [50, 99])).tolist()
    yield Row("Kafka, produce to committed result at 20,000 events/s, median", p50, "ms")
    yield Row("the same, p99", p99, "ms")


def measure(quick: bool) -> Iterator[Row]:
    scale = 10 if quick else 1
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        run(broker, fill(broker, 200_000, keys=10), "--emit", "all")  # compiles, and warms the JVM
        yield from throughput(broker, 6_000_000 // scale)
        yield from latency(broker, 5 if quick else 25, Path(folder))
        yield from other_inputs(broker, 400_000 if quick else 1_000_000)
        yield from snapshot_cost(broker, 5_000_000 // scale, 1 / scale)
        yield from restore(broker, 100_000 // scale, Path(folder))
