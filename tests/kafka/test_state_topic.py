import contextlib

import pytest
from crc32c import crc32c
from kafka import KafkaProducer

from stream_detector import Detector
from stream_detector.connectors.kafka.cluster import Cluster
from stream_detector.connectors.kafka.snapshots import (
    Agreement,
    StateTopic,
    complete,
    read_state_topic,
)
from stream_detector.connectors.kafka.transactions import Transactions
from stream_detector.errors import StateError
from stream_detector.events.roles import Roles
from tests.support.broker_runs import produce, readings, run_to_end
from tests.support.command import wait_for

MANIFEST = (
    b'{"format":%d,"group":"g","topic":"t","topic_id":"i","offset":1,'
    b'"generation":1,"chunks":2,"checksum":%d}'
)


def test_format_1_is_read_and_damage_is_refused(broker):
    topic, detector = broker.topic(configs={"cleanup.policy": "compact"}), Detector()
    detector.process_one({"temp": 1.0}, key="pump")
    data = detector.to_bytes()

    def read_after(*pairs):
        with KafkaProducer(bootstrap_servers=broker.servers) as producer:
            for key, value in pairs:
                producer.send(topic, value, key)
        return read_state_topic(broker.url(topic))

    chunks = [(b"chunk/1/0", data[:99]), (b"chunk/1/1", data[99:])]
    state = read_after(*chunks, (b"manifest", MANIFEST % (1, crc32c(data))), (b"chunk/0/0", b"cut"))
    assert state[0].keys() == ["pump"]
    with pytest.raises(StateError, match="partition 0, is damaged"):
        read_after((b"chunk/1/1", None))
    with pytest.raises(StateError, match="later release"):
        read_after((b"manifest", MANIFEST % (2, 0)))


def test_the_first_proposal_and_the_last_snapshot_outlast_compaction(broker):
    eager = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    source, state = broker.topic(), broker.topic(configs=eager)
    for first in (0, 200):
        produce(broker, source, readings(200, first=first))
        assert run_to_end(broker, source, f"{source}.out", "--state-topic", state) == 0
    with contextlib.closing(Cluster(broker.servers, {})) as cluster:
        store, transactions = (
            StateTopic(cluster, cluster.require(state)),
            Transactions(cluster, state),
        )
        late = Agreement(topic=source, partitions=1, roles=Roles(features=("rpm",)), settings={})

        def compacted():
            store.propose(late, transactions)  # also closes the segment, which the cleaner needs
            return sum(each.key == b"manifest" for each in broker.read(state)) == 1

        wait_for(compacted)
        transactions.reset()
        assert complete(store.agreement()).roles.features == ("temp", "flow")
    produce(broker, source, readings(200, first=400))
    assert run_to_end(broker, source, f"{source}.out", "--state-topic", state) == 0
    assert read_state_topic(broker.url(state))[0].stats().events == 600
