"""Addresses, client settings, TLS, SASL and access control."""

import socket

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from stream_detector.cli.main import execute
from stream_detector.connectors.kafka.address import parse_address
from stream_detector.connectors.kafka.client_settings import client_settings
from stream_detector.errors import SettingsError
from tests.support.broker import PASSWORD, SCRAM, USER
from tests.support.broker_runs import produce, readings, run_to_end
from tests.support.command import wait_for

BRIEFLY = ["-X", "bootstrap.timeout.ms=3000"]


def run_securely(broker, topic, *options, listener="SASL_SSL", **settings):
    settings = {"security.protocol": listener, "ssl.ca.location": broker.certificate} | settings
    source, sink = (broker.url(name, listener) for name in (topic, f"{topic}.out"))
    flags = [
        word for name, value in settings.items() if value for word in ("-X", f"{name}={value}")
    ]
    return execute(["run", source, "--to", sink, "--emit", "all", "--until-end", *flags, *options])


def last_line(capfd):
    return capfd.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("mechanism", [None, "PLAIN", *SCRAM])
def test_tls_and_sasl(broker, mechanism, tmp_path, monkeypatch, capfd):
    topic = broker.topic()
    produce(broker, topic, readings(300))
    settings = {"sasl_mechanism": mechanism, "sasl_username": mechanism and USER}
    if mechanism == "PLAIN":
        (tmp_path / "secret").write_text(f"{PASSWORD}\n")
        settings["sasl.password.file"] = tmp_path / "secret"
    elif mechanism:
        monkeypatch.setenv("STREAM_DETECTOR_KAFKA_SASL_PASSWORD", PASSWORD)
    assert run_securely(broker, topic, listener="SASL_SSL" if mechanism else "SSL", **settings) == 0
    wait_for(lambda: len(broker.read(f"{topic}.out")) == 300)
    assert PASSWORD not in capfd.readouterr().err


@pytest.mark.parametrize("mechanism", ["PLAIN", SCRAM[0]])
def test_a_wrong_password_is_named_as_the_cause_and_not_shown(broker, mechanism, capfd):
    settings = {"sasl_mechanism": mechanism, "sasl_username": USER, "sasl_password": "guess-123"}
    assert run_securely(broker, "any", *BRIEFLY, **settings) != 0
    [line] = capfd.readouterr().err.splitlines()
    assert "password" in line or "credentials" in line
    assert "guess-123" not in line


def test_an_unknown_certificate_is_refused(broker, capfd):
    assert run_securely(broker, "any", *BRIEFLY, listener="SSL", **{"ssl.ca.location": None}) != 0
    assert "certificate" in last_line(capfd)


def test_an_account_that_may_not_create_topics_is_told_what_to_create(broker, capfd):
    topic = broker.topic(3)
    names = ResourcePattern(ResourceType.TOPIC, f"locked-{topic}", ACLResourcePatternType.PREFIXED)
    allowed = (ACLOperation.READ, ACLOperation.WRITE, ACLOperation.DESCRIBE_CONFIGS)
    cluster = ResourcePattern(ResourceType.CLUSTER, "kafka-cluster")
    rules = [(operation, names) for operation in allowed] + [(ACLOperation.DESCRIBE, cluster)]
    acls = [ACL(f"User:{USER}", "*", what, ACLPermissionType.ALLOW, where) for what, where in rules]
    assert not broker.admin.create_acls(acls)["failed"]
    login = {"sasl_username": USER, "sasl_password": PASSWORD}
    assert run_securely(broker, topic, "--group", f"locked-{topic}", **login) != 0
    command = (
        f"--create --topic locked-{topic}.state --partitions 3 --config cleanup.policy=compact"
    )
    assert command in last_line(capfd)


def test_an_unreachable_broker_gives_one_line(capfd):
    with socket.socket() as closed:  # bound, so that nothing else can be listening there
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert execute(["run", f"kafka://{address}/topic", "-X", "bootstrap.timeout.ms=500"]) != 0
    [line] = capfd.readouterr().err.splitlines()
    assert f"can't connect to Kafka at {address}" in line


def test_a_misspelt_topic_and_a_sink_that_is_the_source(broker, capfd):
    topic = broker.topic()
    assert run_to_end(broker, f"{topic}x", "-") != 0
    assert f"did you mean '{topic}'" in last_line(capfd)
    assert run_to_end(broker, topic, topic) != 0
    assert "their own topic" in last_line(capfd)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"sesion.timeout.ms": "1"}, "did you mean 'session.timeout.ms'"),
        ({"session.timeout.ms": "hunter2"}, "whole number"),
        ({"enable.auto.commit": "true"}, "guarantee"),
        ({"value_serializer": "hunter2"}, "unknown"),
        ({"security.protocol": "hunter2"}, "sasl_ssl"),
        ({"sasl.password": "hunter2"}, "security.protocol with SASL"),
        ({"security.protocol": "sasl_ssl", "sasl.password": "hunter2"}, "sasl.username"),
    ],
)
def test_wrong_client_settings(settings, complaint):
    with pytest.raises(SettingsError, match=complaint) as caught:
        client_settings(settings)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["kafka://host", "kafka://ann:hunter2@host/t", "kafka://h/a b"])
def test_wrong_urls(url):
    with pytest.raises(SettingsError, match="HOST:PORT/TOPIC") as caught:
        parse_address(url)
    assert "hunter2" not in str(caught.value)
