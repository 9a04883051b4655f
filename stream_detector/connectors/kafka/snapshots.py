"""The state topic: each input partition's snapshot, in the partition of the same number.

Format 1 has three kinds of key:
- `chunk/G/N`: piece N of `Detector.to_bytes()`. G alternates between 0 and 1, so a snapshot that
  is cut short spoils nothing, even once the topic is compacted.
- `manifest`: which chunks make the newest complete snapshot. Written last.
- `agreement/ID`, in partition 0: a worker's proposal of the field roles. The first one holds.
"""

import contextlib
import uuid
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec
from crc32c import crc32c
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from stream_detector.connectors.kafka.address import parse_address
from stream_detector.connectors.kafka.cluster import Cluster, Topic
from stream_detector.connectors.kafka.internals import Message, pack_each, read_whole_batches
from stream_detector.connectors.kafka.transactions import Transactions
from stream_detector.detector import Detector
from stream_detector.errors import StateError
from stream_detector.events.roles import Roles

CHUNK_BYTES = 512 << 10
CHUNKS_PER_COMMIT = 8  # so that a large snapshot doesn't hold results back
CONFIGS = {"cleanup.policy": "compact", "segment.bytes": 128 << 20, "max.message.bytes": 1 << 20}
MANIFEST, AGREEMENT = b"manifest", b"agreement/"
_READER = {
    "auto_offset_reset": "earliest",
    "group_instance_id": None,
    "max_partition_fetch_bytes": 8 << 20,
}
T = TypeVar("T")


class Agreement(msgspec.Struct, frozen=True, kw_only=True):
    """What every worker of a group must have in common."""

    format: Literal[1] = 1
    topic: str
    partitions: int  # when the group began
    roles: Roles
    settings: dict[str, Any]  # only those that shape the state are binding


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    group: str
    topic: str
    topic_id: str
    offset: int
    generation: int
    chunks: int
    checksum: int


@dataclass(frozen=True)
class Saved:
    """A detector that has learnt everything before `offset`."""

    data: bytes
    offset: int
    topic_id: str


class StateTopic:
    """A store of snapshots. Only the owner of a partition loads or saves it."""

    def __init__(self, cluster: Cluster, topic: Topic, group: str = "", source: str = "") -> None:
        self._cluster, self.topic, self._group, self._source = cluster, topic, group, source
        self._keys: dict[int, set[bytes]] = {}  # of the chunks that are not deleted
        self._generations: dict[int, int] = {}
        self._starts: dict[int, int] = {}  # where the newest complete snapshot begins

    @classmethod
    def checked(cls, cluster: Cluster, name: str, group: str, source: Topic) -> "StateTopic":
        topic = cluster.ensure(name, source.partitions, CONFIGS)
        configs = cluster.configs(name)
        if configs["cleanup.policy"] != "compact":
            raise StateError(
                f"the state topic {name} has cleanup.policy={configs['cleanup.policy']}, which "
                "would delete snapshots; set cleanup.policy=compact"
            )
        if int(configs["max.message.bytes"]) < CHUNK_BYTES + 4096:
            raise StateError(
                f"the state topic {name} has max.message.bytes={configs['max.message.bytes']}, "
                f"too small for a snapshot's records; set it to {CONFIGS['max.message.bytes']}"
            )
        if topic.partitions > source.partitions:
            raise StateError(
                f"the state topic {name} has {topic.partitions} partitions, but {source.name} has "
                f"{source.partitions}; name another with --state-topic"
            )
        return cls(cluster, topic, group, source.name)

    def partitions(self) -> int:
        return self.topic.partitions

    def grow(self, source: Topic) -> None:
        self.topic = self._cluster.grow(self.topic.name, source.partitions)

    def _scan(self, partition: int, start: int) -> Iterator[tuple[float, list[tuple[Any, Any]]]]:
        """The share done, and more keys and values, up to the present end."""
        place = TopicPartition(self.topic.name, partition)
        # The uncommitted end: a transaction that is still being committed must be waited for.
        end = self._cluster.admin.list_partition_offsets({place: OffsetSpec.LATEST})[place].offset
        if start >= end:
            return
        with self._cluster.consumer(**_READER) as consumer:
            read_whole_batches(consumer)
            consumer.assign([place])
            consumer.seek(place, position := start)
            while position < end:
                pairs: list[tuple[Any, Any]] = []
                for block in consumer.poll(20, max_records=8).get(place, ()):
                    columns = block.messages.keys, block.messages.values
                    pairs += zip(*(column.to_pylist() for column in columns), strict=True)
                position = consumer.position(place, 100) or position
                yield min(1.0, (position - start) / (end - start)), pairs

    def agreement(self) -> Generator[None, None, Agreement | None]:
        for _, pairs in self._scan(0, 0):
            for key, value in pairs:
                if key and key.startswith(AGREEMENT):
                    return decode_stored(value, Agreement, f"the state topic {self.topic.name}")
            yield
        return None

    def propose(self, agreement: Agreement, transactions: Transactions) -> None:
        """Each proposal has its own key, or compaction would keep the last and not the first."""
        key = AGREEMENT + uuid.uuid4().hex.encode()
        transactions.begin()
        self._write(0, [Message(key, msgspec.json.encode(agreement))], transactions)
        transactions.commit()

    def bookmark(self, partition: int) -> str:
        """Committed beside the offset. It lets a restore skip the older snapshots."""
        return f"{self.topic.id}:{self._starts.get(partition, 0)}"

    def load(self, partition: int, bookmark: str = "") -> Generator[float, None, Saved | None]:
        """Yields the share done."""
        topic_id, _, start = bookmark.partition(":")
        self._starts[partition] = int(start) if topic_id == self.topic.id else 0
        latest: dict[bytes, bytes] = {}
        for share, pairs in self._scan(partition, self._starts[partition]):
            for key, value in pairs:
                if value is None:
                    latest.pop(key, None)
                elif key:
                    latest[key] = value
            yield share
        self._keys[partition] = {key for key in latest if key.startswith(b"chunk/")}
        if MANIFEST not in latest:
            return None
        manifest = decode_stored(latest[MANIFEST], Manifest, f"the state topic {self.topic.name}")
        if self._group and (manifest.group, manifest.topic) != (self._group, self._source):
            raise StateError(
                f"the state topic {self.topic.name} belongs to the group {manifest.group} on "
                f"{manifest.topic}; give this run its own --group and --state-topic"
            )
        self._generations[partition] = manifest.generation
        keys = _chunk_keys(manifest.generation, min(manifest.chunks, len(latest)))
        data = b"".join(latest.pop(key, b"") for key in keys)
        if crc32c(data) != manifest.checksum:
            raise StateError(
                f"the snapshot in {self.topic.name}, partition {partition}, is damaged"
            )
        return Saved(data, manifest.offset, manifest.topic_id)

    def save(
        self, partition: int, saved: Saved, transactions: Transactions
    ) -> Generator[bool, None, None]:
        """Each step writes a part inside the open transaction, and yields True after the last."""
        generation = 1 - self._generations.get(partition, 1)
        data = memoryview(saved.data)
        chunks = [data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES)]
        keys = _chunk_keys(generation, len(chunks))
        manifest = Manifest(
            group=self._group,
            topic=self._source,
            topic_id=saved.topic_id,
            offset=saved.offset,
            generation=generation,
            chunks=len(chunks),
            checksum=crc32c(data),
        )

        messages, offsets = list(map(Message, keys, chunks)), []
        for first in range(0, len(messages), CHUNKS_PER_COMMIT):
            if first:
                yield False
            offsets += self._write(partition, messages[first:][:CHUNKS_PER_COMMIT], transactions)
        deletions = [Message(key, None) for key in self._keys[partition].difference(keys)]
        last = [Message(MANIFEST, msgspec.json.encode(manifest)), *deletions]
        self._write(partition, last, transactions)
        self._keys[partition], self._generations[partition] = set(keys), generation
        self._starts[partition] = offsets[0]
        yield True

    def _write(self, number: int, messages: list[Message], transactions: Transactions) -> list[int]:
        place = TopicPartition(self.topic.name, number)
        return transactions.write(pack_each(place, messages, CHUNK_BYTES))


def decode_stored(value: bytes | None, kind: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(value or b"", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StateError(f"{place} is damaged, or from a later release: {error}") from None


def _chunk_keys(generation: int, count: int) -> list[bytes]:
    return [b"chunk/%d/%d" % (generation, number) for number in range(count)]


def complete(steps: Generator[Any, None, T]) -> T:
    """The result of a stepwise call, where there is no loop to keep alive."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


def read_state_topic(url: str, client: Mapping[str, Any] = {}) -> dict[int, Detector]:
    """The newest snapshot of each partition. Joins no group and writes nothing."""
    servers, name = parse_address(url)
    with (
        contextlib.closing(Cluster(servers, client)) as cluster,
        cluster.explaining(f"read {name}"),
    ):
        topic = cluster.require(name)
        if cluster.configs(name)["cleanup.policy"] != "compact":
            raise StateError(f"{name} is not a state topic; by default its name is GROUP.state")
        store = StateTopic(cluster, topic)
        found = ((each, complete(store.load(each))) for each in range(topic.partitions))
        detectors = {each: Detector.from_bytes(saved.data) for each, saved in found if saved}
    if not detectors:
        raise StateError(f"the topic {name} holds no snapshot")
    return detectors
