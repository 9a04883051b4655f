"""All use of kafka-python's internals, held by its version pin and by tests on a real broker.

Its public interface takes and gives one record at a time, which costs several times more than
scoring it, and its transactional calls wait without a limit.
"""

import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from crc32c import crc32c
from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata

from stream_detector.connectors.kafka.compression import (
    MAX_BATCH_BYTES,
    BatchTooLargeError,
    decompress,
)
from stream_detector.connectors.kafka.wire import Messages, unpack
from stream_detector.errors import InputError
from stream_detector.events.batch import Reject

BLOCK_BYTES = 2 << 20
_HEADER = struct.Struct(">qiibIhiqqq6xi")
_LENGTH_END, _CRC_END = 12, 21
_CODEC, _BROKER_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32


class Message(NamedTuple):
    key: bytes | None
    value: bytes | memoryview | None
    headers: list[tuple[str, bytes]] | None = None


@dataclass(slots=True)
class Block:
    """The committed messages of consecutive record batches, perhaps none."""

    messages: Messages
    end: int  # the offset to go on from
    oversized: Reject | None = None  # a batch after the messages, which was left unread


def read_whole_batches(consumer: KafkaConsumer) -> None:
    """Make `poll` return a `Block` wherever it would return a record."""
    consumer._fetcher.PartitionRecords = Blocks


def is_fenced(consumer: KafkaConsumer) -> bool:
    """Between polls. A static member that has been replaced only stops its heartbeats."""
    group = consumer._coordinator
    return not group._heartbeat_enabled and not group.rejoining and group.stable()


class Blocks(Fetcher.PartitionRecords):
    """One partition's share of a fetch. The fetcher goes on from `next_fetch_offset`."""

    next_fetch_offset: int

    def _maybe_skip_record(self, record: Block) -> bool:
        return False

    def _unpack_records(self, partition: TopicPartition, records: Any, *_: Any) -> Iterator[Block]:
        data, at = memoryview(records._buffer), 0
        while at < len(data):
            try:
                block, at = self._read_block(data, at)
            except ValueError as error:
                raise InputError(
                    f"{partition.topic}, partition {partition.partition}: can't read on from "
                    f"offset {self.next_fetch_offset}: {error}"
                ) from None
            self.bytes_read, self.next_fetch_offset = at, block.end
            yield block
        self.drain()

    def _read_block(self, data: memoryview, at: int) -> tuple[Block, int]:
        bodies: list[bytes | memoryview] = []
        heads = []
        size, end, oversized = 0, self.next_fetch_offset, None
        while size < BLOCK_BYTES and not oversized:
            if len(data) - at > 16 and data[at + 16] != 2:
                raise ValueError("its messages are not in the format of Kafka 0.11 and later")
            if len(data) - at < _HEADER.size:
                at = len(data)
                break
            offset, length, epoch, _, crc, flags, last, first_time, last_time, producer, count = (
                _HEADER.unpack_from(data, at)
            )
            start, at = at, at + _LENGTH_END + length
            if at > len(data):
                break  # the broker cuts a fetch off wherever it reaches the size asked for
            if at < start + _HEADER.size or crc32c(data[start + _CRC_END : at]) != crc:
                raise ValueError("a record batch fails its checksum")
            self.leader_epoch, end = epoch, max(end, offset + last + 1)
            if flags & _TRANSACTIONAL:
                self._consume_aborted_transactions_up_to(offset + last)
                if flags & _CONTROL:  # commit or abort, it ends this producer's transaction
                    self.aborted_producer_ids.discard(producer)
                elif producer in self.aborted_producer_ids:
                    continue
            if flags & _CONTROL or not count:
                continue
            stored = data[start + _HEADER.size : at]
            try:
                body = decompress(flags & _CODEC, stored) if flags & _CODEC else stored
            except BatchTooLargeError:
                detail = f"a batch of {count} records decompresses to over {MAX_BATCH_BYTES} bytes"
                oversized = Reject(offset, "too_large", detail, bytes(data[start:at]))
                continue
            stamped = flags & _BROKER_TIME
            bodies.append(body)
            heads.append((len(body), count, offset, last_time if stamped else first_time, stamped))
            size += len(body)
        return Block(unpack(bodies, heads).between(self.fetch_offset, end), end, oversized), at


class Packed(NamedTuple):
    """The records of a batch, not yet compressed."""

    partition: TopicPartition
    body: bytes
    records: int


def pack_each(partition: TopicPartition, messages: Iterable[Message], size: int) -> list[Packed]:
    """Like `wire.pack`, but slow, and for messages that have headers or no value."""
    builders: list[MemoryRecordsBuilder] = []
    for message in messages:
        if not builders or not builders[-1].append(0, *message):
            builders.append(MemoryRecordsBuilder(2, 0, size))
            builders[-1].append(0, *message)
    return [
        Packed(partition, each._builder._buffer[_HEADER.size :], each.next_offset())
        for each in builders
    ]


def send_batch(producer: KafkaProducer, packed: Packed) -> FutureRecordMetadata:
    """Queue a batch, stamped with the present time, as `send` queues a record."""
    partition, body, count = packed
    accumulator = producer._accumulator
    if partition.partition not in producer.partitions_for(partition.topic):
        raise errors.UnknownTopicOrPartitionError(partition)
    if producer._transaction_manager.is_transactional():
        producer._transaction_manager.maybe_add_partition_to_transaction(partition)
    # The parts of a split batch would have no future to report their failure to.
    producer._sender._can_split = lambda *_: False
    records = MemoryRecordsBuilder(2, producer.config["compression_attrs"], batch_size=0)
    records.skip(count)
    builder = records._builder
    builder._buffer += body
    builder._num_records, builder._last_offset = count, count - 1
    builder._first_timestamp = builder._max_timestamp = now = int(time.time() * 1000)
    batch = ProducerBatch(partition, records)
    future = FutureRecordMetadata(batch.produce_future, 0, now, None, -1, -1, -1)
    with accumulator._tp_lock(partition):
        accumulator._incomplete.add(batch)
        accumulator._batches[partition].append(batch)
    producer._sender.wakeup()
    return future


def send_offsets(
    producer: KafkaProducer,
    offsets: Mapping[TopicPartition, OffsetAndMetadata],
    member: ConsumerGroupMetadata,
) -> None:
    _wait(producer, producer._transaction_manager.send_offsets_to_transaction(offsets, member))


def commit_transaction(producer: KafkaProducer) -> None:
    _wait(producer, producer._transaction_manager.begin_commit())


def _wait(producer: KafkaProducer, result: Any) -> None:
    producer._sender.wakeup()
    if not result.wait(producer.config["transaction_timeout_ms"]):
        raise errors.KafkaTimeoutError("the transaction's coordinator did not answer")


def abandon(producer: KafkaProducer) -> None:
    """Close without the flush that `close` begins with, which raises if the broker is away."""
    producer._closed = True
    producer._unregister_cleanup()
    producer._sender.force_close()
