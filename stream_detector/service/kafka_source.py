"""A consumer group's share of a topic, as the run loop's source."""

import logging
import time
from collections.abc import Iterator

import numpy as np
from kafka.errors import KafkaError, OffsetOutOfRangeError

from stream_detector.connectors.kafka.decoding import DeadLetters
from stream_detector.connectors.kafka.internals import Block
from stream_detector.connectors.kafka.split_keys import SplitKeys
from stream_detector.events.batch import Batch
from stream_detector.events.roles import Roles
from stream_detector.service.kafka_keeper import KafkaKeeper
from stream_detector.service.kafka_partition import Group, Partition
from stream_detector.service.kafka_roles import GroupDecoder

log = logging.getLogger("stream_detector")

BUSY_POLL_MS, IDLE_POLL_MS = 20, 200
PROBE_SECONDS = 5.0
PATIENCE_SECONDS = 120  # of an --until-end run with a cluster that is out of reach


class KafkaSource:
    def __init__(
        self, group: Group, keeper: KafkaKeeper, decoder: GroupDecoder, dead: DeadLetters | None
    ) -> None:
        self._group, self._partitions, self._keeper = group, keeper.partitions, keeper
        self._decoder, self._dead_letters = decoder, dead
        self._split_keys = SplitKeys(group.telemetry)
        self._ends: dict[int, int] = {}
        self._generation = 0
        self._probed = self._reached = time.monotonic()

    def batches(self) -> Iterator[Batch | None]:
        while True:
            try:
                self._group.transactions.connect()
                yield from self._read()
                if not self._decoder.roles and self._decoder.looked_at:
                    yield from self._agree_on_roles()
                self._step_restores()
                self._probe()
                if self._at_end():
                    return
            except KafkaError as error:
                self._check_patience(error)
                self._keeper.recover(error)
                time.sleep(0.5)
            self._report()
            yield None

    def _read(self) -> Iterator[Batch | None]:
        everyone = self._partitions.values()
        timeout = IDLE_POLL_MS
        if any(each.loading or each.saving for each in everyone):
            timeout = 0
        elif any(each.uncommitted or not each.live for each in everyone):
            timeout = BUSY_POLL_MS
        fetched, out_of_range = {}, {}
        try:
            fetched = self._group.membership.poll(timeout)
        except OffsetOutOfRangeError as error:
            out_of_range = error.args[0]
        reading = dict(self._partitions)
        self._keeper.follow_assignment()
        for place in out_of_range:
            if (partition := reading.get(place.partition)) and self._owns(partition):
                partition.skip_gap()
        for number, blocks in fetched.items():
            for block in blocks:
                if (partition := reading.get(number)) and self._owns(partition):
                    yield from self._feed(partition, block)

    def _owns(self, partition: Partition) -> bool:
        """Ask after every yield: a failed commit drops all partitions."""
        return self._partitions.get(partition.number) is partition

    def _feed(self, partition: Partition, block: Block) -> Iterator[Batch | None]:
        start, end = partition.position, min(block.end, partition.limit)
        messages = block.messages.between(start, end)
        roles = self._decoder.roles
        if not roles and (len(messages) or partition.number in self._decoder.looked_at):
            self._decoder.looked_at[partition.number] = end
            self._decoder.decode(messages, partition.number)
            return
        batches = self._decoder.decode(messages, partition.number)
        if block.oversized and start <= block.oversized.position < end:
            roles = roles or Roles(features=())
            values, positions = np.empty((0, len(roles.features))), np.empty(0, np.int64)
            batches.append(Batch(roles, values, positions, end, rejects=[block.oversized]))
        for batch in batches:
            if not self._owns(partition):
                return
            batch.partition, batch.replayed = partition.number, not partition.live
            if partition.live:
                self._split_keys.watch(batch, messages, self._group.topic.partitions)
                if self._dead_letters:
                    partition.outbox += self._dead_letters.of(batch, messages)
            yield batch
        if self._owns(partition):
            partition.reach(max(start, end))  # past transaction markers and aborted records too

    def _agree_on_roles(self) -> Iterator[None]:
        looked_at, everyone = self._decoder.looked_at, self._partitions.values()
        exhausted = all(
            each.live and looked_at.get(each.number, each.position) >= each.limit
            for each in everyone
        )
        yield from self._decoder.agree(exhausted and bool(everyone))
        if self._decoder.roles:
            for each in everyone:
                each.read_up_to(each.limit)

    def _step_restores(self) -> None:
        """Snapshots are loaded one at a time, as that takes memory. Replays run side by side."""
        if self._group.membership.member():
            waiting = [each for each in self._partitions.values() if not each.live]
            loading = [each for each in waiting if each.loading]
            for each in [each for each in waiting if not each.loading] + loading[:1]:
                next(each.restore, None)

    def _probe(self) -> None:
        """Polling is as quiet when the cluster is away as when the topic is."""
        if time.monotonic() - self._probed < PROBE_SECONDS:
            return
        was_reached = self._reached >= self._probed
        self._probed = time.monotonic()
        try:
            self._ends = self._group.membership.ends(list(self._partitions), 2000)
            self._group.check_topic()
        except KafkaError as error:
            self._check_patience(error)
            if was_reached:
                log.warning(f"Kafka at {self._group.cluster.servers} is out of reach: {error}")
            return
        if not was_reached:
            log.warning(f"Kafka at {self._group.cluster.servers} is back")
        self._reached = self._probed

    def _check_patience(self, error: KafkaError) -> None:
        if self._group.ends is not None and time.monotonic() - self._reached > PATIENCE_SECONDS:
            raise error

    def _at_end(self) -> bool:
        """Of the whole group: a worker that left earlier could not take over from one that dies."""
        group, mine = self._group, self._partitions
        if group.ends is None or not group.membership.member():
            return False
        if any(not each.live or each.position < each.limit for each in mine.values()):
            return False
        for number in group.ends.keys() - mine.keys():
            try:
                next(group.membership.committed(number))
                return False
            except StopIteration as stop:
                if stop.value is None or stop.value.offset < group.ends[number]:
                    return False
        return True

    def _report(self) -> None:
        """Other threads read the telemetry, so its tables are replaced and not changed."""
        telemetry, membership = self._group.telemetry, self._group.membership
        everyone, member = self._partitions.values(), membership.member()
        if member and member.generation_id != self._generation:
            self._generation = member.generation_id
            telemetry.rebalances += 1
        telemetry.restoring = {
            each.number: each.restored_share for each in everyone if not each.live
        }
        telemetry.lag = {
            n: max(0, max(membership.known_end(n), self._ends.get(n, 0)) - each.position)
            for n, each in self._partitions.items()
            if not each.loading
        }
        telemetry.unsaved_since = min(
            filter(None, (e.unsaved_since for e in everyone)), default=0.0
        )
        restored = len(everyone) == len(membership.partitions()) and not telemetry.restoring
        telemetry.ready = bool(member) and restored and self._reached >= self._probed

    def progress(self) -> float | None:
        ends = {n: self._group.end(n) for n, each in self._partitions.items() if not each.loading}
        if self._group.ends is None or not sum(ends.values()):
            return None
        return min(1.0, sum(self._partitions[n].position for n in ends) / sum(ends.values()))

    def close(self) -> None:
        pass
