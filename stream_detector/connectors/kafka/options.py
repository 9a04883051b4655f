"""What the user says about Kafka. Imports nothing heavy, as `--help` reads it."""

import re
from typing import Annotated, NamedTuple

import msgspec

from stream_detector.errors import SettingsError
from stream_detector.settings import about

_SERVER = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?"
_URL = re.compile(rf"kafka://({_SERVER}(?:,{_SERVER})*)/([\w.-]{{1,249}})", re.ASCII)


class KafkaOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    group: Annotated[str | None, about("Consumer group. By default stream-detector.TOPIC.")] = None
    until_end: Annotated[bool, about("Stop at the end that the topic has now.")] = False
    start: Annotated[str, about("Where a new group starts: earliest, latest or an ISO time.")] = (
        "earliest"
    )
    state_topic: Annotated[
        str | None, about("Compacted topic for the snapshots. By default GROUP.state.")
    ] = None
    dead_letters: Annotated[
        str | None, about("Topic for unreadable records, or `none`. By default GROUP.dead-letters.")
    ] = None
    seed_state: Annotated[
        str | None, about("State folder of a file replay, whose models a new group starts with.")
    ] = None
    schema_registry: Annotated[
        str | None, about("URL of a Schema Registry. With it, values are read as Avro.")
    ] = None
    client: Annotated[dict[str, str], about("A Kafka client setting, as in kcat.")] = {}
    client_file: Annotated[
        str | None, about("File of Kafka client settings, one name=value a line.")
    ] = None


class Address(NamedTuple):
    servers: str
    topic: str


def is_kafka(url: str) -> bool:
    return url.startswith("kafka:")


def parse_address(url: str) -> Address:
    """
    >>> parse_address("kafka://a:9092,b:9092/readings")
    Address(servers='a:9092,b:9092', topic='readings')
    """
    if match := _URL.fullmatch(url):
        return Address(*match.groups())
    # The URL is not quoted, as a mistaken one may hold a password.
    raise SettingsError(
        "a Kafka URL is kafka://HOST:PORT/TOPIC, with letters, digits, '.', '_' and '-' in the "
        "topic; credentials go in client settings"
    )
