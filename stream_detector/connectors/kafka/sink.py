"""Writing to a topic in whole record batches."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from kafka import TopicPartition
from kafka.partitioner.default import murmur2

from stream_detector.connectors.kafka import internals, wire
from stream_detector.connectors.kafka.address import parse_address
from stream_detector.connectors.kafka.cluster import Cluster, Topic
from stream_detector.connectors.kafka.internals import Packed
from stream_detector.connectors.records import ENCODER, Records
from stream_detector.events.batch import Batch
from stream_detector.result import Result

Column: TypeAlias = pa.Array | Sequence[bytes | str | None]
BATCHES_IN_FLIGHT = 32  # kafka-python's own queue has no bound


@functools.lru_cache(1 << 16)
def _hash(key: bytes) -> int:
    return murmur2(key) & 0x7FFF_FFFF


def pack_by_key(
    topic: Topic, values: Column, keys: Column | None, size: int, keyless: int = 0
) -> Iterator[Packed]:
    """Keys go where Java's producer would put them. Those without stay in order, on `keyless`."""
    values = _binary(values)
    names = pa.nulls(len(values), pa.large_binary()) if keys is None else _binary(keys)
    places = np.zeros(len(values), np.int64)
    if topic.partitions > 1:
        coded = names.dictionary_encode(null_encoding="encode")
        distinct = coded.dictionary.to_numpy(zero_copy_only=False)
        hashes = np.array([keyless if key is None else _hash(key) for key in distinct], np.int64)
        places = (hashes % topic.partitions)[coded.indices.to_numpy()]
    for place in np.flatnonzero(np.bincount(places)).tolist():
        for body, count in wire.pack(names, values, np.flatnonzero(places == place), size):
            yield Packed(TopicPartition(topic.name, place), body, count)


def _binary(column: Column) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.Array):
        return column.cast(pa.large_binary())
    return pa.array(column, pa.large_binary())


def result_messages(records: Records, batch: Batch, result: Result) -> tuple[Column, Column]:
    """Values and keys."""
    structs = records.structs(batch, result)
    if not structs:
        return [], []
    return split_lines(ENCODER.encode_lines(structs)), [record.key for record in structs]


def split_lines(text: bytes) -> pa.Array:
    """Without making an object of each.

    >>> split_lines(b"one\\ntwo\\n").to_pylist()
    [b'one', b'two']
    """
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    bounds = np.append(0, ends - np.arange(len(ends)))
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(text.replace(b"\n", b""))]
    return pa.Array.from_buffers(pa.large_binary(), len(ends), buffers)


class TopicWriter:
    """Writes without transactions, in order and with no duplicates from retries."""

    def __init__(self, url: str, client: Mapping[str, Any] = {}) -> None:
        servers, name = parse_address(url)
        self._cluster = Cluster(servers, client)
        self._explaining = functools.partial(self._cluster.explaining, f"write to {name}")
        try:
            with self._explaining():
                self._topic = self._cluster.ensure(name)
                self._producer = self._cluster.producer()
        finally:
            self._cluster.close()
        self._in_flight: collections.deque[Any] = collections.deque()

    def send(self, values: Column, keys: Column | None = None) -> None:
        """Waits while too much is unconfirmed, so that a slow broker slows the source."""
        size = self._cluster.settings["batch_size"]
        with self._explaining():
            for packed in pack_by_key(self._topic, values, keys, size):
                self._in_flight.append(internals.send_batch(self._producer, packed))
                self._confirm(BATCHES_IN_FLIGHT)

    def flush(self) -> None:
        with self._explaining():
            self._confirm(0)

    def _confirm(self, leave: int) -> None:
        timeout = self._producer.config["delivery_timeout_ms"] / 1000
        while len(self._in_flight) > leave:
            try:
                self._in_flight.popleft().get(timeout)
            except BaseException:
                self._in_flight.clear()  # or `close` would wait for each of the others in turn
                raise

    def close(self) -> None:
        try:
            self.flush()
        finally:
            internals.abandon(self._producer)


class KafkaSink:
    """Results from a source that no transaction of this cluster can cover: at least once."""

    def __init__(self, writer: TopicWriter, records: Records) -> None:
        self._writer, self._records = writer, records
        self.flush, self.close = writer.flush, writer.close

    def write(self, batch: Batch, result: Result) -> None:
        values, keys = result_messages(self._records, batch, result)
        if len(values):
            self._writer.send(values, keys)
