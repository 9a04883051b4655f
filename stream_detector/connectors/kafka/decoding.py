"""From Kafka messages to batches of events, and from those that can't be read to dead letters."""

from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
from kafka import TopicPartition

from stream_detector.connectors.kafka.internals import Message, Packed, pack_each
from stream_detector.connectors.kafka.wire import Messages
from stream_detector.events.avro import AvroError, Registry
from stream_detector.events.batch import Batch, Reject
from stream_detector.events.decoding import Decoder

_LATEST_TIME = np.iinfo(np.int64).max // 1_000_000  # in milliseconds, that nanoseconds can hold
_FRAMED = b"\0"  # no JSON text begins so
_HEADROOM = 4096  # for a dead letter's headers and framing


def decode(
    decoder: Decoder, messages: Messages, partition: int, registry: Registry | None
) -> list[Batch]:
    values = messages.values.to_pylist()
    refused = _avro_to_json(values, messages, registry) if registry else {}
    known = (messages.times >= 0) & (messages.times <= _LATEST_TIME)
    times = np.where(known, messages.times * 1_000_000, np.iinfo(np.int64).min).view("M8[ns]")
    keys = _key_texts(messages.keys, registry)
    batches = decoder.decode(values, messages.offsets, keys, times, partition)
    for batch in batches:
        batch.rejects = [refused.get(each.position, each) for each in batch.rejects]
    return batches


def looks_like_avro(messages: Messages) -> bool:
    return any(value and value.startswith(_FRAMED) for value in messages.values[:1].to_pylist())


def _avro_to_json(values: list, messages: Messages, registry: Registry) -> dict[int, Reject]:
    """In place. JSON passes, so that an operator can send a control event without a schema."""
    refused = {}
    registry.forget_refusals()
    for row, value in enumerate(values):
        if value and value.startswith(_FRAMED):
            try:
                values[row] = registry.to_json(value)
            except AvroError as error:
                offset, values[row] = int(messages.offsets[row]), None
                refused[offset] = Reject(offset, error.reason, error.detail, value)
    return refused


def _key_texts(keys: pa.Array, registry: Registry | None) -> pa.Array:
    if registry is None:
        try:
            return keys.cast(pa.string())
        except pa.ArrowInvalid:
            pass
    coded = keys.dictionary_encode()
    texts = [_key_text(key, registry) for key in coded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(coded.indices)


def _key_text(key: bytes, registry: Registry | None) -> str:
    """An Avro key is read, or a new schema id would make every key a stranger."""
    if registry and key.startswith(_FRAMED):
        try:
            text = registry.to_json(key)
            return msgspec.json.decode(text) if text.startswith(b'"') else text.decode()
        except AvroError:
            pass  # a plain binary number begins with a zero byte too
    return key.decode(errors="backslashreplace")


class DeadLetters:
    """Each keeps its message's key and value, so it can be sent again once the fault is mended."""

    def __init__(self, topic: str, partitions: int, max_bytes: int, source: str) -> None:
        self._topic, self._partitions, self._source = topic, partitions, source
        self._room = max(max_bytes - _HEADROOM, 0)

    def of(self, batch: Batch, messages: Messages) -> list[Packed]:
        place = TopicPartition(self._topic, batch.partition % self._partitions)
        return pack_each(place, self._letters(batch, messages), self._room)

    def _letters(self, batch: Batch, messages: Messages) -> Iterator[Message]:
        for reject in batch.rejects:
            key, value = None, reject.raw
            row = int(np.searchsorted(messages.offsets, reject.position))
            if row < len(messages) and messages.offsets[row] == reject.position:
                key, value = messages.keys[row].as_py(), messages.values[row].as_py()
            headers = {
                "topic": self._source,
                "partition": batch.partition,
                "offset": reject.position,
                "reason": reject.reason,
                "detail": reject.detail[:500],
            }
            if len(key or b"") + len(value or b"") > self._room:
                headers["truncated_from"] = len(value or b"")
                key = key and key[: self._room // 2]
                value = value and value[: self._room - len(key or b"")]
            texts = [(name, str(text).encode(errors="replace")) for name, text in headers.items()]
            yield Message(key, value, texts)
