"""The user's `-X` settings, checked and turned into kafka-python's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kafka import KafkaConsumer, KafkaProducer

from stream_detector.errors import SettingsError
from stream_detector.settings import unknown_name

# Where kcat's name for a setting differs from kafka-python's by more than dots.
ALIASES = {
    "sasl_username": "sasl_plain_username",
    "sasl_password": "sasl_plain_password",
    "sasl_mechanisms": "sasl_mechanism",
    "ssl_ca_location": "ssl_cafile",
    "ssl_certificate_location": "ssl_certfile",
    "ssl_key_location": "ssl_keyfile",
    "ssl_key_password": "ssl_password",
    "compression_codec": "compression_type",
    "fetch_wait_max_ms": "fetch_max_wait_ms",
}
RESERVED = {
    "bootstrap_servers": "the URL names the servers",
    "api_version": "the broker is asked",
    "group_id": "use --group",
    "auto_offset_reset": "use --start",
    **dict.fromkeys(
        ("enable_auto_commit", "isolation_level", "enable_idempotence", "acks", "retries"),
        "the delivery guarantee depends on it",
    ),
}
CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI"),
    "compression_type": ("none", "gzip", "snappy", "lz4", "zstd"),
}
DEFAULTS: dict[str, Any] = {
    "client_id": "stream-detector",
    "allow_auto_create_topics": False,
    "metrics_enabled": False,
    "bootstrap_timeout_ms": 10_000,
    "reconnect_backoff_max_ms": 1000,
    "retry_backoff_ms": 10,  # a transaction that follows another closely is asked to retry
    "metadata_max_age_ms": 30_000,
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 500,
    "fetch_max_wait_ms": 100,
    "fetch_max_bytes": 16 << 20,
    "transaction_timeout_ms": 10_000,  # how long a killed worker can hold its partitions up
    "compression_type": "lz4",
    "batch_size": 512 << 10,
    "max_request_size": 8 << 20,
}
_KNOWN = KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
_OBJECTS = ("serializer", "_context", "_provider")  # settings that text can't give
_BOOLEANS = {"true": True, "false": False}


def client_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """kafka-python's settings from the user's. No message quotes a value, which may be a secret.

    >>> client_settings({"compression.codec": "zstd", "session.timeout.ms": "6000"})
    {'compression_type': 'zstd', 'session_timeout_ms': 6000}
    """
    settings = {}
    for written, value in given.items():
        name, text = written.replace(".", "_").replace("-", "_"), str(value)
        if name.endswith("password_file"):
            name, text = name.removesuffix("_file"), Path(text).read_text().rstrip("\r\n")
        name = ALIASES.get(name, name)
        if name in RESERVED:
            raise SettingsError(f"the Kafka setting {written} can't be set: {RESERVED[name]}")
        if not isinstance(_KNOWN.get(name, ()), str | int | None) or name.endswith(_OBJECTS):
            known = (each.replace("_", ".") for each in (*_KNOWN, *ALIASES))
            raise SettingsError(unknown_name("Kafka setting", written, known))
        settings[name] = _typed(name, written, text)
    secure = settings.get("security_protocol", "PLAINTEXT")
    for prefix, part in (("sasl_", "SASL"), ("ssl_", "SSL")):
        if part not in secure and any(name.startswith(prefix) for name in settings):
            raise SettingsError(
                f"Kafka's {prefix[:-1]} settings need a security.protocol with {part}"
            )
    if "SASL" in secure and settings.setdefault("sasl_mechanism", "PLAIN") != "GSSAPI":
        for part in ("username", "password"):
            if f"sasl_plain_{part}" not in settings:
                raise SettingsError(f"SASL needs the Kafka setting sasl.{part}")
    return settings


def _typed(name: str, written: str, text: str) -> Any:
    choices: Mapping[str, Any] = {choice.lower(): choice for choice in CHOICES.get(name, ())}
    if isinstance(_KNOWN[name], bool):
        choices = _BOOLEANS
    if choices:
        if text.lower() not in choices:
            raise SettingsError(f"the Kafka setting {written} is one of {', '.join(choices)}")
        return None if text.lower() == "none" else choices[text.lower()]
    if isinstance(_KNOWN[name], int) or name.endswith("_bytes"):
        if not text.isdecimal():
            raise SettingsError(f"the Kafka setting {written} takes a whole number")
        return int(text)
    return text
