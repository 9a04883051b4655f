"""When a Kafka worker commits, in what order, and what it does when that fails."""

import logging
import time

from kafka.errors import KafkaError
from kafka.structs import OffsetAndMetadata

from stream_detector.connectors.kafka.cluster import ClusterError, Topic
from stream_detector.connectors.kafka.membership import PATIENCE_MS
from stream_detector.connectors.kafka.sink import pack_by_key, result_messages
from stream_detector.connectors.kafka.transactions import is_lasting
from stream_detector.connectors.ports import Sink
from stream_detector.connectors.records import Records
from stream_detector.detector import Detector
from stream_detector.events.batch import Batch
from stream_detector.result import Result
from stream_detector.service.kafka_partition import Group, Partition

log = logging.getLogger("stream_detector")

COMMIT_SECONDS = 0.04
BACKLOG_COMMIT_SECONDS = 0.5  # far behind the topic's end, throughput counts for more than delay
BACKLOG_EVENTS = 20_000
MAX_UNCOMMITTED_EVENTS = 100_000  # bounds the memory of the outboxes
FINISH_SECONDS = 20  # to wait for a rebalance at a clean end


class OutboxSink:
    """Holds each partition's results for its next transaction. If the partition goes, they do."""

    def __init__(self, keeper: "KafkaKeeper", topic: Topic, records: Records, size: int) -> None:
        self._keeper, self._topic, self._records, self._size = keeper, topic, records, size

    def write(self, batch: Batch, result: Result) -> None:
        values, keys = result_messages(self._records, batch, result)
        if len(values):
            packed = pack_by_key(self._topic, values, keys, self._size, keyless=batch.partition)
            self._keeper.partitions[batch.partition].outbox += packed

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass


class KafkaKeeper:
    """The caller sets `sink`."""

    sink: Sink

    def __init__(self, group: Group, snapshot_interval: float) -> None:
        self._group, self._snapshot_interval = group, snapshot_interval
        self.partitions: dict[int, Partition] = {}
        self._last_commit = 0.0

    @property
    def detectors(self) -> dict[int, Detector]:
        return {n: each.detector for n, each in self.partitions.items() if not each.loading}

    def follow_assignment(self) -> None:
        """Call after each poll. A departed partition's uncommitted work is its new owner's."""
        membership = self._group.membership
        gone, assigned = membership.take_gone(), membership.partitions()
        self._drop(
            *(number for number in self.partitions if number in gone or number not in assigned)
        )
        if membership.member():
            for number in sorted(assigned - self.partitions.keys()):
                if number >= self._group.store.partitions():
                    self._group.check_topic()
                self.partitions[number] = Partition(self._group, number)

    def _drop(self, *numbers: int) -> None:
        self._group.membership.pause(*numbers)
        for number in numbers:
            self.partitions.pop(number).restore.close()  # frees what it holds now, reader and all

    def advance(self, batch: Batch | None) -> None:
        if batch is not None:
            self.partitions[batch.partition].reach(batch.end)
        everyone = self.partitions.values()
        behind = sum(self._group.telemetry.lag.values()) > BACKLOG_EVENTS
        interval = BACKLOG_COMMIT_SECONDS if behind else COMMIT_SECONDS
        if (
            time.monotonic() - self._last_commit >= interval
            or any(each.saving for each in everyone)
            or sum(each.position - each.committed for each in everyone if each.live)
            >= MAX_UNCOMMITTED_EVENTS
        ):
            try:
                self.commit()
                self._begin_snapshot(changed_before=time.time() - self._snapshot_interval)
            except KafkaError as error:
                self.recover(error)

    def commit(self) -> None:
        """The whole commit order. docs/kafka.md says what happens when each step fails."""
        group, transaction = self._group, self._group.transactions
        due = [each for each in self.partitions.values() if each.uncommitted or each.saving]
        member = group.membership.member()
        if not due or not member:
            return
        # 1. Results outside Kafka are safe before the offsets that cover them.
        self.sink.flush()
        # 2. Results, dead letters and the next part of any snapshot, all confirmed by the broker.
        transaction.begin()
        transaction.write(item for each in due for item in each.outbox)
        saved = [each for each in due if each.saving and next(each.saving)]
        # 3. The offsets, even unchanged ones: it is here that a replaced worker is refused.
        offsets = {
            group.membership.at(each.number): OffsetAndMetadata(
                each.position, group.store.bookmark(each.number), -1
            )
            for each in due
        }
        transaction.send_offsets(offsets, member)
        # 4. All of it becomes visible, or none.
        transaction.commit()
        for each in due:
            each.committed, each.outbox = each.position, []
        for each in saved:
            each.end_snapshot()
        group.telemetry.commits += 1
        self._last_commit = time.monotonic()

    def _begin_snapshot(self, changed_before: float) -> None:
        """One at a time, oldest change first, as each holds a copy of its partition's state."""
        everyone = self.partitions.values()
        ready = [each for each in everyone if each.live and each.unsaved_since]
        due = [each for each in ready if each.overdue or each.unsaved_since <= changed_before]
        if due and not any(each.saving or each.uncommitted for each in everyone):
            min(due, key=lambda each: each.unsaved_since).begin_snapshot()

    def recover(self, error: KafkaError) -> None:
        """The detectors have learnt events that may not be committed, so they are reloaded."""
        if is_lasting(error):
            raise error
        log.warning(
            f"Kafka at {self._group.cluster.servers}: {error}; going back to the last commit"
        )
        self._group.telemetry.aborts += 1
        self._group.transactions.reset()
        self._drop(*self.partitions)

    def finish(self) -> None:
        membership = self._group.membership
        membership.pause(*self.partitions)
        deadline = time.monotonic() + FINISH_SECONDS
        while any(
            each.saving or (each.live and each.unsaved_since) for each in self.partitions.values()
        ):
            if membership.member():
                self.commit()
                self._begin_snapshot(changed_before=float("inf"))
            elif time.monotonic() < deadline:
                membership.poll(PATIENCE_MS)
                self.follow_assignment()
            else:
                raise ClusterError(
                    f"stopped while the group {self._group.name} was rebalancing or out of reach; "
                    "what was not committed will be read again"
                )

    def close(self) -> None:
        """A restore's reader that is left to the interpreter's exit waits for ever to close."""
        self._drop(*self.partitions)
