"""Runs with Kafka at one end and a file at the other."""

import csv
import json

from tests.support.command import readings, save

LINES = readings(200)


def test_a_resumed_file_sends_each_record_to_a_topic_once(run, feed, broker):
    topic = broker.topic()
    for length in (120, 200):
        options = ("--state", "state", "--emit", "all", "--to", broker.url(topic))
        assert run(save(feed, LINES[:length]), *options).status == 0
    records = [json.loads(message.value) for message in broker.read(topic)]
    assert records == run(feed, "--emit", "all").records


def test_a_group_adds_to_its_file_and_keeps_its_settings(cli, run, broker):
    url = broker.url(broker.topic())
    for settings in (("--method", "gaussian"), ("--threshold", "epsilon")):
        assert cli("simulate", "blobs", "--events", 100, "--to", url).status == 0
        outcome = run(url, "--until-end", "--emit", "all", "--to", "out.csv", *settings)
        assert outcome.status == 0, outcome.err
    with open("out.csv", newline="") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [f"0-{n}" for n in range(200)]
