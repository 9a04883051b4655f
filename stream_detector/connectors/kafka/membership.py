"""One worker's place in a consumer group."""

import collections
from collections.abc import Generator, Iterable

from kafka import ConsumerRebalanceListener, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.structs import ConsumerGroupMetadata, MemberState, OffsetAndMetadata

from stream_detector.connectors.kafka.cluster import Cluster
from stream_detector.connectors.kafka.internals import Block, is_fenced, read_whole_batches

BLOCKS_PER_POLL = 8
PATIENCE_MS = 250  # of any wait in the run loop, which must stay alive


class Membership(ConsumerRebalanceListener):
    """A new partition arrives paused, and stays so until `read_from` says where to start."""

    def __init__(self, cluster: Cluster, topic: str, group: str) -> None:
        self.topic = topic
        self._assignor = CooperativeStickyAssignor()
        self._consumer = cluster.consumer(
            group_id=group, auto_offset_reset="none", partition_assignment_strategy=[self._assignor]
        )
        read_whole_batches(self._consumer)
        self._gone: collections.deque[int] = collections.deque()
        self._member_id = ""
        self._consumer.subscribe([topic], listener=self)

    # The three listener calls come on the client's I/O thread, during a `poll`, and must be quick.

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for partition in assigned:
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)  # or `poll` would wait for the committed offset

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._gone.extend(partition.partition for partition in revoked)

    def on_partitions_lost(self, lost: Iterable[TopicPartition]) -> None:
        self.on_partitions_revoked(lost)
        self._assignor.member_assignment = None  # or it would claim them from their new owners

    def member(self) -> ConsumerGroupMetadata | None:
        """What fences a commit, or None in a rebalance.

        The broker checks nothing on a commit without a generation, so one must never be sent.
        """
        member = self._consumer.group_metadata()
        return member if member.state == MemberState.STABLE and member.generation_id > 0 else None

    def partitions(self) -> set[int]:
        return {partition.partition for partition in self._consumer.assignment()}

    def take_gone(self) -> set[int]:
        """Partitions that others may have had since the last call, even if they are back."""
        gone = {self._gone.popleft() for _ in range(len(self._gone))}
        member = self.member()
        if member and member.member_id != self._member_id:
            # A worker that is expelled in the middle of a rebalance gets no listener call.
            self._member_id = member.member_id
            gone |= self.partitions()
        return gone

    def poll(self, timeout_ms: int) -> dict[int, list[Block]]:
        if is_fenced(self._consumer):
            raise errors.FencedInstanceIdError()
        # A join that ends between two polls is thrown away and begun again.
        timeout_ms = timeout_ms if self.member() else PATIENCE_MS
        fetched = self._consumer.poll(timeout_ms, max_records=BLOCKS_PER_POLL)
        return {partition.partition: blocks for partition, blocks in fetched.items()}

    def at(self, partition: int) -> TopicPartition:
        return TopicPartition(self.topic, partition)

    def read_from(self, partition: int, offset: int) -> None:
        self._consumer.seek(self.at(partition), offset)
        self._consumer.resume(self.at(partition))

    def pause(self, *partitions: int) -> None:
        self._consumer.pause(*map(self.at, self.partitions().intersection(partitions)))

    def known_end(self, partition: int) -> int:
        """As of the last fetch."""
        return self._consumer.highwater(self.at(partition)) or 0

    def ends(self, partitions: Iterable[int], timeout_ms: int | None = None) -> dict[int, int]:
        """Where the committed records end now."""
        found = self._consumer.end_offsets(list(map(self.at, partitions)), timeout_ms)
        return {partition.partition: offset for partition, offset in found.items()}

    def offset_at(self, partition: int, time_ms: int | None = None) -> int:
        """Of the first message at or after a time; without one, the oldest that is still kept."""
        place = self.at(partition)
        if time_ms is None:
            return self._consumer.beginning_offsets([place])[place]
        end = self.ends([partition])[partition]  # asked first, so that nothing slips in between
        found = self._consumer.offsets_for_times({place: time_ms})[place]
        return found.offset if found else end

    def committed(self, partition: int) -> Generator[None, None, OffsetAndMetadata | None]:
        """Yields until the last owner's open transaction, if there is one, has ended."""
        # The client may answer the first call from a request that an earlier caller gave up on.
        for _ in range(2):
            while True:
                try:
                    found = self._consumer.committed(self.at(partition), True, PATIENCE_MS)
                    break
                except errors.KafkaTimeoutError:
                    yield
        return found

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=2000)
