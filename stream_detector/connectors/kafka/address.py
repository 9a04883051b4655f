"""Kafka URLs. Imports nothing heavy, as every command reads it."""

import re
from typing import NamedTuple

from stream_detector.errors import SettingsError

_SERVER = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?"
_URL = re.compile(rf"kafka://({_SERVER}(?:,{_SERVER})*)/([\w.-]{{1,249}})", re.ASCII)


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
