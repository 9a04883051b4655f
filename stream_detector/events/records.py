"""One JSON record at a time: the careful way, which says what is wrong with it."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from stream_detector.events.limits import (
    MAX_DEPTH,
    MAX_FEATURES,
    MAX_NAME_LENGTH,
    MAX_RECORD_BYTES,
    MIB,
)

Path = tuple[str | int, ...]
TOO_LARGE = "too_large", f"the record is over the limit of {MAX_RECORD_BYTES // MIB} MiB"
TOO_DEEP = "too_deep", f"the record is nested over the limit of {MAX_DEPTH} levels"
JSON_TYPES = {list: "an array", str: "text", type(None): "null", bool: "a boolean"}


class BadRecord(Exception):
    """Its arguments are a reject's reason and detail."""


def parse_json(message: bytes | memoryview | None) -> Any:
    if message is None:
        raise BadRecord("empty", "the value is null")
    data = bytes(message)
    if len(data) > MAX_RECORD_BYTES:
        raise BadRecord(*TOO_LARGE)
    if not data.strip():
        raise BadRecord("empty", "the record is empty")
    try:
        text = data.decode().removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError as error:
            # Python's producers write NaN and Infinity, which only Python's parser takes.
            if "NaN" in text or "Infinity" in text or isinstance(error, msgspec.ValidationError):
                return json.loads(text)
            raise
    except UnicodeError:
        raise BadRecord(
            "encoding", "not UTF-8; for a file in another encoding, set --encoding"
        ) from None
    except RecursionError:
        raise BadRecord(*TOO_DEEP) from None
    except ValueError as error:
        raise BadRecord("syntax", str(error)) from None


def flatten(record: Any) -> dict[Path, Any]:
    """The values by path. Only arrays of plain values, such as [x, y, z], are opened.

    >>> flatten({"a": {"b": 1}, "c": [2, 3]})
    {('a', 'b'): 1, ('c', 0): 2, ('c', 1): 3}
    """
    if not isinstance(record, dict):
        kind = JSON_TYPES.get(type(record), "a number")
        raise BadRecord("not_an_object", f"the record is {kind}, not an object")
    leaves: dict[Path, Any] = {}
    _walk(record, (), leaves)
    return leaves


def _walk(branch: dict | list, path: Path, leaves: dict[Path, Any] | None) -> None:
    if len(path) >= MAX_DEPTH:
        raise BadRecord(*TOO_DEEP)
    items: Iterator[tuple[Any, Any]]
    if isinstance(branch, dict):
        items = iter(branch.items())
    else:
        items = enumerate(branch)
        if len(branch) > MAX_FEATURES or any(isinstance(item, dict | list) for item in branch):
            leaves = None
    for name, value in items:
        if isinstance(value, dict | list):
            _walk(value, (*path, name), leaves)
        elif leaves is not None:
            leaves[(*path, name)] = value


def dotted(path: Path) -> str:
    return ".".join(str(part).strip()[:MAX_NAME_LENGTH] for part in path)[:MAX_NAME_LENGTH]
