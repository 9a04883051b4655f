"""Put together the source, the keeper and the sink of a run that has Kafka at either end."""

import contextlib
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_detector.connectors.kafka import wire
from stream_detector.connectors.kafka.address import Address, parse_address
from stream_detector.connectors.kafka.cluster import Cluster, Topic
from stream_detector.connectors.kafka.decoding import DeadLetters
from stream_detector.connectors.kafka.membership import Membership
from stream_detector.connectors.kafka.sink import KafkaSink, TopicWriter
from stream_detector.connectors.kafka.snapshots import Agreement, StateTopic, complete
from stream_detector.connectors.kafka.transactions import Transactions
from stream_detector.connectors.ports import Sink, Source, Telemetry
from stream_detector.connectors.records import Records
from stream_detector.detector import Detector
from stream_detector.errors import SettingsError, StateError
from stream_detector.events.avro import Registry
from stream_detector.service import snapshots
from stream_detector.service.kafka_folder import StateFolder
from stream_detector.service.kafka_keeper import KafkaKeeper, OutboxSink
from stream_detector.service.kafka_partition import Group
from stream_detector.service.kafka_roles import GroupDecoder
from stream_detector.service.kafka_source import KafkaSource
from stream_detector.service.keepers import as_given
from stream_detector.service.options import RunOptions
from stream_detector.settings import Settings, parse

log = logging.getLogger("stream_detector")


def open_kafka_sink(options: RunOptions, records: Records) -> Sink:
    return KafkaSink(TopicWriter(options.to, options.kafka), records)


@contextlib.contextmanager
def open_kafka(
    options: RunOptions,
    given: Mapping[str, Any],
    telemetry: Telemetry,
    sink: Sink | None,
) -> Iterator[tuple[Source, KafkaKeeper, Sink]]:
    """`sink` is None where the results go to Kafka. `given` holds what the user set."""
    address, start = parse_address(options.source), _parse_start(options.start)
    name = options.group or f"stream-detector.{address.topic}"
    state_name, dead_name = _topic_names(options, address, name)
    registry = Registry(options.schema_registry) if options.schema_registry else None
    with ExitStack() as stack:
        if options.state:
            stack.enter_context(snapshots.locked(options.state))
        seed, fields = _read_seed(options, given)
        cluster = stack.enter_context(closing(Cluster(address.servers, options.kafka)))
        stack.enter_context(cluster.explaining(f"go on with {address.topic}"))
        topic = cluster.require(address.topic)
        store = (
            StateFolder(options.state)
            if options.state
            else StateTopic.checked(cluster, state_name, name, topic)
        )
        if agreed := complete(store.agreement()):
            if agreed.topic != topic.name:
                raise StateError(
                    f"{options.state or state_name} holds the state of the topic {agreed.topic}; "
                    f"give {topic.name} its own group and state"
                )
            settings = _amend_agreed(agreed, given)
        else:
            settings = seed.settings if seed else as_given(Settings(), given)
        dead_letters = _open_dead_letters(cluster, dead_name, topic) if dead_name else None

        # Before joining, as the group would wait for it.
        Detector.compile(settings, len(agreed.roles.features if agreed else fields.features))
        wire.compile_kernels()
        membership = stack.enter_context(closing(Membership(cluster, topic.name, name)))
        transactions = Transactions(cluster, name)
        stack.callback(transactions.reset)
        group = Group(
            *(name, cluster, topic, membership, transactions, store, telemetry),
            *(settings, given, seed, start),
            first_partitions=(agreed or topic).partitions,
            ends=membership.ends(range(topic.partitions)) if options.until_end else None,
        )
        group.check_topic()
        keeper = stack.enter_context(closing(KafkaKeeper(group, options.snapshot_interval)))
        fields = msgspec.structs.replace(fields, timezone=settings.timezone)
        decoder = GroupDecoder(group, fields, agreed.roles if agreed else None, registry)
        source = KafkaSource(group, keeper, decoder, dead_letters)
        keeper.sink = sink or stack.enter_context(closing(_open_sink(options, group, keeper)))
        log.info(f"joining the group {name}, with its state in {options.state or state_name}")
        yield source, keeper, keeper.sink


def _amend_agreed(agreed: Agreement, given: Mapping[str, Any]) -> Settings:
    """A change that the group's state can't take is refused here, before it causes a rebalance."""
    stored, features = Detector(parse(Settings, agreed.settings)), agreed.roles.features
    stored.process(np.empty((0, len(features))), features=features)  # gives it a state to check
    stored.reconfigure(as_given(stored.settings, given))
    return stored.settings


def _parse_start(text: str) -> str | int:
    if text in ("earliest", "latest"):
        return text
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise SettingsError(
            f"start is earliest, latest or a time such as 2026-03-01T08:00Z, not {text!r}"
        ) from None
    return max(0, round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000))


def _topic_names(options: RunOptions, source: Address, group: str) -> tuple[str, str | None]:
    """Of the state topic and the dead-letter topic."""
    if options.state and options.state_topic:
        raise SettingsError("state goes to a folder or to a topic: give --state or --state-topic")
    stem = re.sub(r"[^\w.-]", "_", group, flags=re.ASCII)
    state = options.state_topic or f"{stem}.state"
    dead = options.dead_letters or f"{stem}.dead-letters"
    for name in (state, dead):
        if not re.fullmatch(r"[\w.-]{1,249}", name, re.ASCII):
            raise SettingsError(f"{name!r} can't be the name of a Kafka topic")
    if len({source.topic, state, dead}) < 3:
        raise SettingsError("the source, the state and the dead letters each need their own topic")
    return state, None if dead == "none" else dead


def _read_seed(options: RunOptions, given: Mapping[str, Any]) -> tuple[Detector | None, RunOptions]:
    """The seed, and options that ask for its features. The rest is inferred from the messages."""
    folder = options.seed_state
    if not folder and options.state and Path(options.state, snapshots.FILE).exists():
        folder = options.state  # it was a file's state folder until now
    if not folder:
        return None, options
    snapshot = snapshots.read_snapshot(folder)
    seed, roles = snapshot.detector(), snapshot.roles
    seed.reconfigure(as_given(seed.settings, given))
    return seed, msgspec.structs.replace(
        options,
        features=options.features or roles.features,
        categories=options.categories or roles.categories,
    )


def _open_dead_letters(cluster: Cluster, name: str, source: Topic) -> DeadLetters:
    largest = cluster.settings["max_request_size"]
    topic = cluster.ensure(name, configs={"max.message.bytes": largest})
    largest = min(largest, int(cluster.configs(name)["max.message.bytes"]))
    return DeadLetters(name, topic.partitions, largest, source.name)


def _open_sink(options: RunOptions, group: Group, keeper: KafkaKeeper) -> Sink:
    address, cluster = parse_address(options.to), group.cluster
    if address.servers != cluster.servers:
        with closing(Cluster(address.servers, options.kafka)) as other:
            if other.id() != cluster.id():
                log.warning("no transaction spans two clusters, so results come at least once")
                return open_kafka_sink(options, Records(options.emit))
    state_and_dead = _topic_names(options, parse_address(options.source), group.name)
    if address.topic in (group.topic.name, *state_and_dead):
        raise SettingsError(f"the results need their own topic, not {address.topic}")
    topic = cluster.ensure(address.topic, group.topic.partitions)
    return OutboxSink(keeper, topic, Records(options.emit), cluster.settings["batch_size"])
