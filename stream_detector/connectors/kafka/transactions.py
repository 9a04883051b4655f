"""Results, dead letters, snapshots and input offsets, made visible together or not at all."""

import uuid
from collections.abc import Iterable

from kafka import KafkaProducer, TopicPartition, errors
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata

from stream_detector.connectors.kafka import internals
from stream_detector.connectors.kafka.cluster import Cluster
from stream_detector.connectors.kafka.internals import Packed

# No new attempt mends these. After any other error a worker reloads and goes on.
_LASTING = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.FencedInstanceIdError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidRecordError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidGroupIdError,
    errors.InconsistentGroupProtocolError,
    errors.GroupMaxSizeReachedError,
    errors.KafkaConfigurationError,
    errors.UnsupportedVersionError,
)


def is_lasting(error: errors.KafkaError) -> bool:
    causes = (error, *error.args)
    # kafka-python reports a refused transaction timeout only as text.
    return any(isinstance(cause, _LASTING) for cause in causes) or "InitProducerId" in str(error)


class Transactions:
    """One transaction at a time. After any error, call `reset`."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster = cluster
        # The group's generation fences old workers, so the id need not follow the partitions.
        # A static member's does last, which lets a restart abort at once what a crash left open.
        self._id = f"{group}.{cluster.settings.get('group_instance_id') or uuid.uuid4()}"
        self._producer: KafkaProducer | None = None

    def connect(self) -> KafkaProducer:
        """On return, an earlier transaction under this id has been committed or aborted."""
        if self._producer is None:
            self._producer = self._cluster.producer(transactional_id=self._id, max_block_ms=10_000)
            self._producer.init_transactions()
        return self._producer

    def begin(self) -> None:
        self.connect().begin_transaction()

    def write(self, batches: Iterable[Packed]) -> list[int]:
        """Their first offsets, once the broker has them all. A failure must not wait for the
        commit: after some, the client reports a commit that it has not made.
        """
        producer = self.connect()
        futures = [internals.send_batch(producer, packed) for packed in batches]
        timeout = producer.config["transaction_timeout_ms"] / 1000
        return [future.get(timeout).offset for future in futures]

    def send_offsets(
        self, offsets: dict[TopicPartition, OffsetAndMetadata], member: ConsumerGroupMetadata
    ) -> None:
        internals.send_offsets(self.connect(), offsets, member)

    def commit(self) -> None:
        internals.commit_transaction(self.connect())

    def reset(self) -> None:
        if self._producer is not None:
            internals.abandon(self._producer)
            self._producer = None
