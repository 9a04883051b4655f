"""Whole record batches, read and written, against kafka-python's stock calls on a real broker."""

import random

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.partitioner.default import murmur2

from stream_detector.connectors.kafka.cluster import ClusterError
from stream_detector.connectors.kafka.internals import read_whole_batches
from stream_detector.connectors.kafka.sink import TopicWriter
from tests.support.command import wait_for

CODECS = [None, "gzip", "snappy", "lz4", "zstd"]


def read(broker, topic, start, whole, **settings):
    place, rows = TopicPartition(topic, 0), []
    settings |= {"isolation_level": "read_committed", "fetch_max_wait_ms": 20}
    with KafkaConsumer(bootstrap_servers=broker.servers, **settings) as consumer:
        if whole:
            read_whole_batches(consumer)
        consumer.assign([place])
        consumer.seek(place, start)
        end = consumer.end_offsets([place])[place]
        while consumer.position(place) < end:
            for item in consumer.poll(50).get(place, ()):
                if whole:
                    got = item.messages
                    columns = got.offsets, got.times, got.keys, got.values
                    rows += zip(*(column.tolist() for column in columns), strict=True)
                else:
                    rows.append((item.offset, item.timestamp, item.key, item.value))
    return rows


def same_as_stock(broker, topic, start=0, **settings):
    rows = read(broker, topic, start, True, **settings)
    assert rows == read(broker, topic, start, False, **settings)
    return rows


def send_mixture(producer, topic, count):
    rng = random.Random(0)
    for number in range(count):
        key = rng.choice([None, b"", b"pump", b"\xff" * 200])
        value = rng.choice([b"", b"%d" % number * rng.randrange(300), None if key else b"x"])
        headers = rng.choice([[], [("trace", b"abc"), ("é", b"")]])
        producer.send(topic, value, key, headers, 0, 1_700_000_000_000 - rng.randrange(10**9))
        if rng.random() < 0.01:
            producer.flush()
    producer.flush()


@pytest.mark.parametrize("codec", CODECS)
def test_every_codec_from_any_offset_and_with_cut_off_fetches(broker, codec):
    topic = broker.topic(configs={"retention.ms": "-1"})
    settings = {"compression_type": codec, "linger_ms": 1000, "batch_size": 100_000}
    with KafkaProducer(bootstrap_servers=broker.servers, **settings) as producer:
        send_mixture(producer, topic, 1000)
    assert len(same_as_stock(broker, topic)) == 1000
    assert len(same_as_stock(broker, topic, 333, max_partition_fetch_bytes=5000)) == 667


@pytest.mark.parametrize("codec", CODECS[1:])
def test_the_brokers_own_compression_and_timestamps(broker, codec):
    topic = broker.topic(1, {"message.timestamp.type": "LogAppendTime", "compression.type": codec})
    with KafkaProducer(bootstrap_servers=broker.servers, linger_ms=1000) as producer:
        send_mixture(producer, topic, 300)
    assert len(same_as_stock(broker, topic)) == 300


def test_aborted_transactions_are_skipped(broker):
    topic = broker.topic()
    rng, kept = random.Random(1), set()
    settings = {"bootstrap_servers": broker.servers, "retry_backoff_ms": 10}
    producers = [KafkaProducer(transactional_id=f"{topic}-{n}", **settings) for n in range(2)]
    for producer in producers:
        producer.init_transactions()
    for turn in range(10):
        for number, producer in enumerate(producers):
            producer.begin_transaction()
            for _ in range(3):
                producer.send(topic, b"%d/%d" % (turn, number))
            producer.flush()
        for number, producer in enumerate(producers):
            if rng.random() < 0.5:
                producer.abort_transaction()
            else:
                producer.commit_transaction()
                kept.add(b"%d/%d" % (turn, number))
    for producer in producers:
        producer.close()
    wait_for(lambda: len(broker.read(topic)) == 3 * len(kept))
    assert {row[3] for row in same_as_stock(broker, topic)} == kept
    for start in (1, 4, 7, 20):
        same_as_stock(broker, topic, start, max_partition_fetch_bytes=200)


def test_gaps_left_by_compaction(broker):
    eager = {"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0"}
    topic = broker.topic(configs=eager)
    rng = random.Random(2)
    keys = [b"%d" % rng.randrange(150) for _ in range(500)]

    def first_500(start, whole):
        return [row for row in read(broker, topic, start, whole) if row[0] < 500]

    with KafkaProducer(bootstrap_servers=broker.servers, linger_ms=1000) as producer:
        for number, key in enumerate(keys):
            producer.send(topic, b"value", key)
            if number % 100 == 99:
                producer.flush()

        def compacted():
            producer.send(topic, b"value", b"roll")
            producer.flush()
            return len(first_500(0, False)) == len(set(keys))

        wait_for(compacted)
    for start in (0, 150, 450):
        rows = first_500(start, True)
        assert rows == first_500(start, False)
        assert 0 < len(rows) < 500 - start


@pytest.mark.parametrize("codec", CODECS)
def test_written_batches_are_read_by_the_stock_consumer(broker, codec):
    topic = broker.topic(3)
    rng = random.Random(3)
    keys = [rng.choice([None, b"", b"\xff" * 70, b"pump-%d" % (n % 50)]) for n in range(3000)]
    values = [b"%d," % n * rng.choice([1, 20, 9000 * (n % 99 == 0)]) for n in range(3000)]
    writer = TopicWriter(broker.url(topic), {"compression.type": codec, "batch.size": 30_000})
    writer.send(values[:10], keys[:10])
    writer.send([], [])
    writer.send(values[10:], keys[10:])
    writer.close()
    messages = broker.read(topic)
    for partition in range(3):
        assert [(each.key, each.value) for each in messages if each.partition == partition] == [
            (key, value)
            for key, value in zip(keys, values, strict=True)
            if (0 if key is None else murmur2(key) & 0x7FFF_FFFF) % 3 == partition
        ]


def test_a_batch_that_the_topic_refuses_is_an_error_and_not_a_loss(broker):
    writer = TopicWriter(broker.url(broker.topic(configs={"max.message.bytes": "1000"})))
    with pytest.raises(ClusterError, match=r"batch\.size"):
        writer.send([random.Random(number).randbytes(100) for number in range(100)])
        writer.flush()
    writer.close()
