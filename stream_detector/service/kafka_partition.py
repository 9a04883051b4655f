"""One input partition in the hands of this worker, from its restore to its snapshots."""

import logging
import sys
import time
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from stream_detector.connectors.kafka.cluster import Cluster, ClusterError, Topic
from stream_detector.connectors.kafka.internals import Packed
from stream_detector.connectors.kafka.membership import Membership
from stream_detector.connectors.kafka.snapshots import Saved, StateTopic
from stream_detector.connectors.kafka.transactions import Transactions
from stream_detector.connectors.ports import Telemetry
from stream_detector.detector import Detector
from stream_detector.service.kafka_folder import StateFolder
from stream_detector.service.keepers import as_given
from stream_detector.settings import Settings

log = logging.getLogger("stream_detector")
NO_END = sys.maxsize


@dataclass
class Group:
    """What a worker's partitions share."""

    name: str
    cluster: Cluster
    topic: Topic
    membership: Membership
    transactions: Transactions
    store: StateTopic | StateFolder
    telemetry: Telemetry
    settings: Settings  # of a partition without a snapshot
    given: Mapping[str, Any]
    seed: Detector | None
    start: str | int  # earliest, latest, or Unix milliseconds
    first_partitions: int  # how many the topic had when the group began
    ends: dict[int, int] | None  # with --until-end

    def end(self, partition: int) -> int:
        return NO_END if self.ends is None else self.ends.get(partition, 0)

    def first_offset(self, partition: int) -> int:
        if isinstance(self.start, int):
            return self.membership.offset_at(partition, self.start)
        # A partition that was added later has filled for a while before anyone notices it.
        if self.start == "latest" and partition < self.first_partitions:
            return self.membership.ends([partition])[partition]
        return self.membership.offset_at(partition)

    def check_topic(self) -> None:
        """Notice new partitions, and make room for their snapshots."""
        topic = self.cluster.require(self.topic.name)
        if topic.id != self.topic.id:
            raise ClusterError(f"{topic.name} was deleted and made again; restart to read it")
        self.topic, before = topic, self.store.partitions()
        if before < topic.partitions:
            if before:
                log.warning(
                    f"{topic.name} has {topic.partitions} partitions, up from {before}: a key that "
                    "moves to another one warms up again there, and may be reported silent where "
                    "it was"
                )
            self.store.grow(topic)
            self.transactions.reset()  # its producer has the old count


class Partition:
    """Goes through `loading`, a silent replay up to the committed offset, and then is `live`."""

    detector: Detector

    def __init__(self, group: Group, number: int) -> None:
        self._group, self.number = group, number
        self.position = 0  # the detector has learnt everything before it
        self.committed = 0  # results before it have been delivered
        self.limit = 0  # reading pauses here
        self.outbox: list[Packed] = []  # all that lies between committed and position
        self.unsaved_since = 0.0  # Unix time
        self.saving: Iterator[bool] | None = None  # the steps left of a snapshot
        self.overdue = False  # a snapshot should not wait for its interval
        self._changed_since_copy = 0.0
        self.loading, self.live, self.restored_share = True, False, 0.0
        self.restore = self._restore()

    def _restore(self) -> Generator[None, None, None]:
        """The worker takes a step on each pass, and in between feeds us what has been fetched."""
        needs_snapshot = yield from self._load()
        self.loading, loaded = False, self.position
        self.read_up_to(self.committed)
        while self.position < self.committed:
            self.restored_share = 0.5 + (self.position - loaded) / (self.committed - loaded) / 2
            yield
        # A replay must run under the settings that the results were made with. So no result is
        # made under new ones, or from a new start, until a snapshot holds them.
        settings = as_given(self.detector.settings, self._group.given)
        if settings != self.detector.settings:
            self.detector.reconfigure(settings)
            needs_snapshot = True
        if needs_snapshot:
            self.begin_snapshot()
            while self.saving:
                yield
        self.live = True
        self.read_up_to(self._group.end(self.number))

    def _load(self) -> Generator[None, None, bool]:
        """Set the detector and the offsets. True unless they come from a snapshot of this topic."""
        group, place = self._group, f"{self._group.topic.name}, partition {self.number}"
        # In this order: once the offset is settled, no earlier owner can add a snapshot.
        committed = yield from group.membership.committed(self.number)
        steps = group.store.load(self.number, (committed and committed.metadata) or "")
        try:
            while True:
                self.restored_share = next(steps) / 2
                yield
        except StopIteration as stop:
            saved: Saved | None = stop.value
        if saved:
            self.detector = Detector.from_bytes(saved.data)
        else:
            self.detector = group.seed.as_seed() if group.seed else Detector(group.settings)
        if saved and saved.topic_id == group.topic.id:
            self.position = saved.offset
            self.committed = max(saved.offset, committed.offset if committed else 0)
            if committed and committed.offset < saved.offset:
                log.warning(
                    f"{place}: the group's offset is behind the snapshot, so going on from the "
                    f"snapshot's, {saved.offset}; to read events again, use a new --group"
                )
            return not committed or committed.offset < saved.offset
        self.position = committed.offset if committed else group.first_offset(self.number)
        self.committed = self.position
        if saved:
            log.warning(f"{place}: the models were learnt on an earlier topic; going on with them")
        elif committed:
            log.warning(f"{place}: no snapshot, so the models start anew at offset {self.position}")
        return True

    def read_up_to(self, limit: int) -> None:
        self.limit = limit
        if self.position < limit:
            self._group.membership.read_from(self.number, self.position)

    def reach(self, position: int) -> None:
        if position != self.position:
            self.position = position
            self._changed_since_copy = self._changed_since_copy or time.time()
            self.unsaved_since = self.unsaved_since or self._changed_since_copy
        if position >= self.limit:
            self._group.membership.pause(self.number)

    def skip_gap(self) -> None:
        """The position is not in the topic: go on from the nearest offset that is."""
        group = self._group
        group.check_topic()
        place = f"{group.topic.name}, partition {self.number}"
        oldest = group.membership.offset_at(self.number)
        end = group.membership.ends([self.number])[self.number]
        if self.position < oldest:
            group.telemetry.skipped_offsets += oldest - self.position
            log.warning(
                f"{place}: offsets {self.position} to {oldest - 1} have left the topic's "
                "retention; going on after them"
            )
            self.reach(oldest)
            self.committed = self.committed if self.live else max(self.committed, oldest)
        elif self.position > end:
            log.warning(f"{place}: the broker has lost offsets {end} to {self.position - 1}")
            self.reach(end)
            self.committed = min(self.committed, end)
        self.overdue = True  # no replay can cross the gap
        self.read_up_to(self.limit)

    @property
    def uncommitted(self) -> bool:
        return self.live and (self.position != self.committed or bool(self.outbox))

    def begin_snapshot(self) -> None:
        """Copy the detector, which holds nothing uncommitted. Commits write the copy in steps."""
        group = self._group
        saved = Saved(self.detector.to_bytes(), self.position, group.topic.id)
        self.saving = group.store.save(self.number, saved, group.transactions)
        self._changed_since_copy, self.overdue = 0.0, False

    def end_snapshot(self) -> None:
        self.saving, self.unsaved_since = None, self._changed_since_copy
        self._group.telemetry.last_snapshot = time.time()
