import base64
import json

import fastavro
import pytest
from kafka import KafkaProducer

from stream_detector.errors import InputError
from stream_detector.events import avro
from stream_detector.events.avro import AvroError, Registry
from tests.support.broker_registry import LocalRegistry, record
from tests.support.broker_runs import produce, readings, results, run_to_end
from tests.support.command import wait_for

TIME = {"type": "long", "logicalType": "timestamp-millis"}


@pytest.fixture
def server():
    with LocalRegistry() as running:
        yield running


def read(registry, message):
    return json.loads(registry.to_json(message))


def test_a_schema_is_asked_for_once_with_credentials(server):
    frame = server.register(record(temp="double"))
    registry = Registry(server.url.replace("//", "//ann:p%40ss@"))
    assert [read(registry, frame({"temp": n})) for n in (1, 2)] == [{"temp": 1}, {"temp": 2}]
    [(path, headers)] = server.requests
    assert path == "/schemas/ids/1"
    assert "application/vnd.schemaregistry.v1+json" in headers["Accept"]
    assert headers["Authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()


def test_references_are_followed(server):
    motor, named = record("Motor", rpm="int"), {}
    fastavro.parse_schema(motor, named)
    server.answers["/subjects/parts%2Fmotor/versions/3"] = {"schema": json.dumps(motor)}
    reference = {"name": "Motor", "subject": "parts/motor", "version": 3}
    frame = server.register(record(motor="Motor"), named, references=[reference])
    assert read(Registry(server.url), frame({"motor": {"rpm": 7}})) == {"motor": {"rpm": 7}}


def test_bad_messages_are_refused_one_by_one(server):
    good = server.register(record(name_="string", temp="double"))({"name_": "a", "temp": 1})
    other = server.register("string", schemaType="PROTOBUF")("x")
    chain = server.register(record("Link", next=["null", "Link"]))({"next": None})
    registry = Registry(server.url)
    for message, reason in [
        (good[:3], "syntax"),
        (good[:-1], "syntax"),
        (good + b"\0", "syntax"),
        (good[:5] + b"\xfe\xff\xff\xff\xff\x7f", "syntax"),
        (chain[:5] + b"\x02" * 1_000_000 + b"\0", "too_deep"),
        (other, "schema"),
        (b"\0\0\0\0\x63", "schema"),
    ]:
        with pytest.raises(AvroError) as caught:
            read(registry, message)
        assert caught.value.reason == reason
    assert read(registry, chain) == {"next": None}


def test_a_registry_that_fails_blames_no_message(server, monkeypatch):
    monkeypatch.setattr(avro, "ATTEMPTS", 2)
    message = server.register(record(temp="double"))({"temp": 1})
    url = server.url.replace("//", "//ann:hunter2@")
    for failures, place in [([503, 503], url), ([401], url), ([], f"{url}/wrong")]:
        server.failures = failures
        with pytest.raises(InputError, match="HTTP") as caught:
            read(Registry(place), message)
        assert "hunter2" not in str(caught.value)
    server.failures = [503]
    assert read(Registry(url), message) == {"temp": 1}


def test_an_evolving_schema_gives_the_results_of_json(broker, server, capfd):
    old = server.register(record(time=TIME, temp="double", flow="double"))
    new = server.register(record(flow=["null", "double"], site="string", temp="double", time=TIME))
    keys = [server.register("string"), server.register({"type": "string", "doc": "newer"})]
    events, as_avro, as_json = readings(600), broker.topic(), broker.topic()
    events[500]["flow"] = None
    reset = json.dumps({"_control": "reset"}).encode()
    with KafkaProducer(bootstrap_servers=broker.servers) as producer:
        for number, event in enumerate(events):
            value = new(event | {"site": "north"}) if number >= 300 else old(event)
            producer.send(as_avro, value, keys[number >= 300](event["sensor"]))
        producer.send(as_avro, b"\0\0\0\0\x63", b"unknown")
        producer.send(as_avro, reset, b"pump-1")
    produce(broker, as_json, events)
    assert run_to_end(broker, as_avro, f"{as_avro}.out") != 0
    assert "needs --schema-registry" in capfd.readouterr().err
    assert run_to_end(broker, as_avro, f"{as_avro}.out", "--schema-registry", server.url) == 0
    assert run_to_end(broker, as_json, f"{as_json}.out") == 0
    wait_for(lambda: len(results(broker, f"{as_json}.out")) == 600)
    assert results(broker, f"{as_avro}.out") == results(broker, f"{as_json}.out")
    [letter] = broker.read(f"stream-detector.{as_avro}.dead-letters")
    assert (letter.value, dict(letter.headers)["reason"]) == (b"\0\0\0\0\x63", b"schema")
