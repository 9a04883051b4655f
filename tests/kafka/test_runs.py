"""Runs from Kafka to their end, one after another, compared with a detector in this process."""

import json
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.errors import KafkaTimeoutError
from kafka.structs import OffsetAndMetadata

from stream_detector import Detector
from stream_detector.cli.main import execute
from stream_detector.connectors.kafka import compression, snapshots
from stream_detector.connectors.kafka.snapshots import read_state_topic
from stream_detector.connectors.kafka.transactions import Transactions
from stream_detector.connectors.sinks import FileSink
from stream_detector.service import loop
from stream_detector.service.kafka_keeper import KafkaKeeper
from tests.support.broker import free_port
from tests.support.broker_runs import (
    START_MS,
    committed,
    delete_before,
    produce,
    readings,
    results,
    run_to_end,
)
from tests.support.command import wait_for
from tests.support.monitoring import Scrape, get


@pytest.fixture
def source(broker):
    return broker.topic(configs={"retention.ms": "-1"})


def feed(detector, events):
    values = np.array([[event["temp"], event["flow"]] for event in events])
    times = np.array([event["time"] for event in events], "datetime64[ms]")
    keys = [event["sensor"] for event in events]
    return detector.process(values, keys, times, features=("temp", "flow"))


def delivered(broker, source, count, field="score"):
    """Of a topic with one partition, in order. A commit's markers take a moment to show."""
    wait_for(lambda: len(broker.read(f"{source}.out")) >= count)
    records = sorted(results(broker, f"{source}.out"), key=lambda record: record["position"])
    return [record[field] for record in records]


def run(broker, source, *options):
    return run_to_end(broker, source, f"{source}.out", *options)


def run_without_last_snapshot(broker, source, monkeypatch, *options):
    """Leaves what a crash just after a commit would."""
    with monkeypatch.context() as patch:
        patch.setattr(KafkaKeeper, "finish", KafkaKeeper.commit)
        assert run(broker, source, *options) == 0


def run_and_scrape(broker, source, monkeypatch, *options):
    """What /metrics says as the run ends."""
    port, finish, scrapes = free_port(), KafkaKeeper.finish, []

    def finish_and_scrape(keeper):
        finish(keeper)
        scrapes.append(Scrape(f"http://127.0.0.1:{port}"))

    with monkeypatch.context() as patch:
        patch.setattr(KafkaKeeper, "finish", finish_and_scrape)
        assert run(broker, source, "--listen", f"127.0.0.1:{port}", *options) == 0
    return scrapes[0]


@pytest.mark.parametrize("store", ["topic", "folder"])
def test_restarts_change_no_result(broker, source, store, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 500)  # so that a snapshot takes several commits
    events, options = readings(3000), ["--state", tmp_path] * (store == "folder")
    produce(broker, source, events[:1000])
    assert run(broker, source, *options) == 0
    produce(broker, source, events[1000:2000])
    run_without_last_snapshot(broker, source, monkeypatch, *options)
    produce(broker, source, events[2000:])
    assert run(broker, source, *options, "--features", "flow,temp") == 0  # they go by name
    assert delivered(broker, source, 3000) == feed(Detector(), events).score.tolist()
    assert committed(broker, f"stream-detector.{source}", source) == {0: 3000}
    assert (f"stream-detector.{source}.state" in broker.admin.list_topics()) == (store == "topic")


@pytest.mark.parametrize("made", [False, True], ids=["not made", "made but not confirmed"])
def test_a_failed_commit_is_counted_and_changes_no_result(broker, source, monkeypatch, made):
    events, commit = readings(1000), Transactions.commit
    produce(broker, source, events[:500])
    assert run(broker, source) == 0

    def fail_once(transactions):
        monkeypatch.setattr(Transactions, "commit", commit)
        if made:
            commit(transactions)
        raise KafkaTimeoutError("no answer")

    monkeypatch.setattr(Transactions, "commit", fail_once)
    produce(broker, source, events[500:])
    assert run_and_scrape(broker, source, monkeypatch).sum("aborts_total") == 1
    assert delivered(broker, source, 1000) == feed(Detector(), events).score.tolist()


def test_a_restore_is_healthy_but_not_ready_and_shows_its_progress(broker, source, monkeypatch):
    address, score_batch, seen = f"127.0.0.1:{free_port()}", loop.score_batch, []

    def probe_and_score(detector, batch, bands):
        statuses = [get(f"http://{address}/{path}")[0] for path in ("healthz", "readyz")]
        shares = Scrape(f"http://{address}").samples("restore_progress_ratio")
        seen.append((batch.replayed, statuses, [0 < share.value < 1 for share in shares]))
        return score_batch(detector, batch, bands)

    produce(broker, source, readings(300))
    run_without_last_snapshot(broker, source, monkeypatch)
    produce(broker, source, readings(300, first=300))
    monkeypatch.setattr(loop, "score_batch", probe_and_score)
    assert run(broker, source, "--listen", address) == 0
    assert seen[0] == (True, [200, 503], [True])
    assert seen[-1] == (False, [200, 200], [])


def test_a_new_threshold_keeps_what_was_learnt_and_applies_after_the_replay(
    broker, source, monkeypatch
):
    events, detector = readings(3000), Detector()
    expected = feed(detector, events[:1000]).anomaly.tolist()
    produce(broker, source, events[:1000])
    run_without_last_snapshot(broker, source, monkeypatch)
    detector = Detector.from_bytes(detector.to_bytes(), false_alarm_rate=0.2)
    expected += feed(detector, events[1000:]).anomaly.tolist()
    produce(broker, source, events[1000:2000])
    run_without_last_snapshot(broker, source, monkeypatch, "--false-alarm-rate", "0.2")
    produce(broker, source, events[2000:])
    assert run(broker, source) == 0
    assert delivered(broker, source, 3000, "anomaly") == expected
    assert sum(expected[1000:]) > 100


def test_state_that_does_not_fit_is_refused_and_left_alone(broker, source, capfd):
    produce(broker, source, readings(200))
    assert run(broker, source) == 0
    state, _ = f"stream-detector.{source}.state", capfd.readouterr()
    assert run(broker, source, "--method", "gaussian") != 0
    notices = capfd.readouterr().err
    assert "method" in notices.splitlines()[-1]
    assert "joining" not in notices  # it would have taken partitions from the sound workers
    assert run(broker, source, "--features", "temp,load") != 0
    assert "load" in capfd.readouterr().err.splitlines()[-1]
    assert run(broker, source, "--group", f"{source}-other", "--state-topic", state) != 0
    assert "belongs to the group" in capfd.readouterr().err
    [detector] = read_state_topic(broker.url(state)).values()
    assert detector.stats().events == 200


@pytest.mark.parametrize(
    ("partitions", "configs", "complaint"),
    [
        (1, {}, "cleanup.policy=compact"),
        (1, {"cleanup.policy": "compact,delete"}, "cleanup.policy=compact"),
        (1, {"cleanup.policy": "compact", "max.message.bytes": "9999"}, "max.message.bytes"),
        (2, {"cleanup.policy": "compact"}, "has 2 partitions"),
    ],
)
def test_the_state_topic_is_checked(broker, source, capfd, partitions, configs, complaint):
    assert run(broker, source, "--state-topic", broker.topic(partitions, configs)) != 0
    assert complaint in capfd.readouterr().err


def test_a_snapshot_cut_short_leaves_the_one_before(broker, source, monkeypatch):
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 100)

    def begin_a_snapshot_only(keeper):
        keeper.commit()
        keeper.partitions[0].begin_snapshot()
        keeper.commit()
        assert keeper.partitions[0].saving

    events, state = readings(1500), broker.url(f"stream-detector.{source}.state")
    produce(broker, source, events[:500])
    assert run(broker, source) == 0
    produce(broker, source, events[500:1000])
    with monkeypatch.context() as patch:
        patch.setattr(KafkaKeeper, "finish", begin_a_snapshot_only)
        assert run(broker, source) == 0
    assert read_state_topic(state)[0].stats().events == 500
    produce(broker, source, events[1000:])
    assert run(broker, source) == 0
    assert delivered(broker, source, 1500) == feed(Detector(), events).score.tolist()
    assert read_state_topic(state)[0].stats().events == 1500


def test_bad_messages_become_dead_letters_once(broker, source, monkeypatch):
    bad = {
        None: "empty",
        b"": "empty",
        b'{"sensor": "\xff", "temp": 1}': "encoding",
        b"[1, 2]": "not_an_object",
        b'{"temp": 1}{"temp": 2}': "syntax",
    }
    good = readings(500)
    mixed = [each for n, value in enumerate(bad) for each in [value, *good[n * 100 :][:100]]]
    produce(broker, source, mixed)
    with monkeypatch.context() as patch:
        patch.setattr(KafkaKeeper, "finish", KafkaKeeper.commit)
        scrape = run_and_scrape(broker, source, monkeypatch)
    for reason, count in Counter(bad.values()).items():
        assert scrape.sum("rejects_total", reason=reason) == count
    assert run_and_scrape(broker, source, monkeypatch).sum("rejects_total") == 0  # in the replay
    assert delivered(broker, source, 500) == feed(Detector(), good).score.tolist()
    letters = broker.read(f"stream-detector.{source}.dead-letters")
    assert [(each.key, each.value) for each in letters] == [(b"raw", value) for value in bad]
    for number, (letter, reason) in enumerate(zip(letters, bad.values(), strict=True)):
        headers = {name: value.decode() for name, value in letter.headers}
        assert headers.pop("detail")
        place = {"topic": source, "partition": "0", "offset": str(101 * number)}
        assert headers == place | {"reason": reason}


def test_messages_too_large_to_read_or_to_keep_do_not_stop_the_run(broker, source, monkeypatch):
    monkeypatch.setattr(compression, "MAX_BATCH_BYTES", 100_000)
    dead = broker.topic(configs={"max.message.bytes": "10000"})
    produce(broker, source, readings(300))
    produce(broker, source, [bytes(200_000)], compression_type="gzip")
    produce(broker, source, [b"x" * 50_000, *readings(300, first=300)])
    assert run(broker, source, "--dead-letters", dead) == 0
    assert len(delivered(broker, source, 600)) == 600
    wait_for(lambda: len(broker.read(dead)) >= 2)
    bomb, long = broker.read(dead)
    assert dict(bomb.headers)["reason"] == b"too_large"
    assert dict(long.headers)["truncated_from"] == b"50000"


def test_nothing_is_committed_while_no_message_makes_sense(broker, source, capfd):
    produce(broker, source, [b"temp=1"] * 20)
    assert run(broker, source) != 0
    assert "none of the first 20" in capfd.readouterr().err
    assert committed(broker, f"stream-detector.{source}", source) == {0: 0}


@pytest.mark.parametrize("kept_from", [300, 700], ids=["in the replay", "after the commit"])
def test_a_gap_in_retention_is_told_and_counted(broker, source, monkeypatch, capfd, kept_from):
    produce(broker, source, readings(500))
    run_without_last_snapshot(broker, source, monkeypatch)
    produce(broker, source, readings(500, first=500))
    delete_before(broker, source, kept_from)
    assert run_and_scrape(broker, source, monkeypatch).sum("skipped_offsets_total") == kept_from
    assert f"offsets 0 to {kept_from - 1} have left" in capfd.readouterr().err
    expected = [*range(500), *range(max(500, kept_from), 1000)]
    assert delivered(broker, source, len(expected), "position") == expected


def test_the_message_that_a_restart_begins_with_changes_nothing(broker, source):
    events = readings(600)
    odd = {"time": events[300]["time"], "sensor": "pump-0", "temp": 50.0, "load": 3.0}
    events[300] = odd | {"flow": np.nan}
    for half in (events[:300], [odd, *events[301:]]):
        produce(broker, source, half)
        assert run(broker, source) == 0
    assert delivered(broker, source, 600) == feed(Detector(), events).score.tolist()


def test_a_rewound_offset_teaches_nothing_twice(broker, source, capfd):
    produce(broker, source, readings(300))
    assert run(broker, source) == 0
    rewound = {TopicPartition(source, 0): OffsetAndMetadata(0, "", -1)}
    broker.admin.alter_group_offsets(f"stream-detector.{source}", rewound)
    assert run(broker, source) == 0
    assert "behind the snapshot" in capfd.readouterr().err
    assert delivered(broker, source, 300, "position") == list(range(300))


def test_a_topic_made_again_is_read_from_its_start(broker, source):
    events = readings(900)
    produce(broker, source, events[:300])
    assert run(broker, source) == 0
    broker.admin.delete_topics([source])
    wait_for(lambda: not committed(broker, f"stream-detector.{source}", source))
    broker.admin.create_topics([source], wait_for_metadata=True)
    produce(broker, source, events[300:])
    assert run(broker, source) == 0
    assert sorted(delivered(broker, source, 900)) == sorted(feed(Detector(), events).score)


def test_the_messages_own_keys_and_times_and_a_start_time(broker, source):
    with KafkaProducer(bootstrap_servers=broker.servers) as producer:
        for number in range(200):
            key = [b"pump", b"\x00\xff"][number % 2]
            stamp = -1 if number == 150 else START_MS + number * 1000
            producer.send(source, b'{"temp": %d.5}' % (number % 7), key, timestamp_ms=stamp)
    start = datetime.fromtimestamp(START_MS / 1000 + 40, UTC).isoformat()
    assert run(broker, source, "--start", start) == 0
    times = delivered(broker, source, 160, "time")
    assert (len(times), times[0], times[110]) == (160, start.replace("+00:00", "Z"), None)
    assert set(delivered(broker, source, 160, "key")) == {"pump", "\x00\\xff"}


def test_a_start_at_the_latest_offset_is_remembered(broker, source):
    produce(broker, source, readings(100))
    assert run(broker, source, "--start", "latest") == 0
    produce(broker, source, readings(300, first=100))
    assert run(broker, source, "--start", "latest") == 0
    assert delivered(broker, source, 300, "position") == list(range(100, 400))


def test_a_file_replay_seeds_a_group(broker, tmp_path):
    source, history = broker.topic(3), tmp_path / "history.jsonl"
    history.write_text("".join(json.dumps(event) + "\n" for event in readings(2000, keys=8)))
    state, ignored = tmp_path / "state", tmp_path / "out.jsonl"
    assert execute(["run", str(history), "--state", str(state), "--to", str(ignored)]) == 0
    produce(broker, source, readings(2000, keys=8, first=2000))
    assert run(broker, source, "--seed-state", state) == 0
    assert not any(delivered(broker, source, 2000, "warming"))
    detectors = read_state_topic(broker.url(f"stream-detector.{source}.state")).values()
    assert sum(each.stats().keys["ready"] for each in detectors) == 8
    assert sum(each.stats().keys["silent"] for each in detectors) == 0


def test_split_keys_and_new_partitions_are_told(broker, source, monkeypatch, capfd):
    produce(broker, source, readings(400))
    assert run(broker, source) == 0
    assert "partitions" not in capfd.readouterr().err
    broker.admin.create_partitions({source: 2})
    broker.admin.wait_for_topics([source])
    wait_for(lambda: len(broker.admin.describe_topics([source])[0]["partitions"]) == 2)
    for partition in (0, 1):
        produce(broker, source, readings(400, first=400 + 400 * partition), partition)
    start = ["--start", "latest"]  # which a new partition must not follow
    assert run_and_scrape(broker, source, monkeypatch, *start).sum("split_keys_total") == 4
    notices = capfd.readouterr().err
    assert "2 partitions, up from 1" in notices
    assert "one key arrives on partitions" in notices
    assert "pump-" not in notices
    assert len(delivered(broker, source, 1200)) == 1200


def test_a_key_other_than_the_messages_own_is_told(broker, capfd):
    source = broker.topic(2)
    produce(broker, source, [event | {"site": "north"} for event in readings(400)], partition=0)
    assert run(broker, source, "--key", "site") == 0
    assert "not keyed by the events' key" in capfd.readouterr().err


@pytest.mark.parametrize("option", ["key", "time"])
def test_a_field_cannot_replace_the_messages_own(broker, source, capfd, option):
    produce(broker, source, [event | {"time": None} for event in readings(400)])
    assert run(broker, source) == 0
    assert run(broker, source, f"--{option}", "other") != 0
    assert f"message's own {option}, not by a field; leave out --{option}" in capfd.readouterr().err


def test_from_kafka_to_a_file_and_from_a_file_to_kafka(broker, source, tmp_path):
    events, history, output = readings(1000), tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    expected = feed(Detector(), events).score.tolist()
    for half in (events[:500], events[500:]):
        produce(broker, source, half)
        assert run_to_end(broker, source, output) == 0
    records = [json.loads(line) for line in output.read_text().splitlines()]
    assert [(r["id"], r["score"]) for r in records] == [
        (f"0-{n}", s) for n, s in enumerate(expected)
    ]
    history.write_text("".join(json.dumps(event) + "\n" for event in events))
    assert execute(["run", str(history), "--emit", "all", "--to", broker.url(f"{source}.out")]) == 0
    assert delivered(broker, source, 1000) == expected


def test_a_sink_that_fails_lets_no_offset_be_committed(broker, source, tmp_path, monkeypatch):
    def write_then_fill_the_disk(sink, batch, result):
        def full():
            raise OSError(28, "No space left on device")

        sink.flush = full

    monkeypatch.setattr(FileSink, "write", write_then_fill_the_disk)
    produce(broker, source, readings(300))
    assert run_to_end(broker, source, tmp_path / "out.jsonl") != 0
    assert committed(broker, f"stream-detector.{source}", source) == {0: 0}
