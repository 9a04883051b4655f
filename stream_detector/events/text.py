"""Keys, categories and kept fields: text, whatever type they came in."""

import string
import unicodedata
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stream_detector.events.rows import Column

# What people and programs write for "no value". Keys and categories keep them: NA is a country.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "\\n", "<na>", "?"}
    | {"-", "--", "\N{EN DASH}", "\N{EM DASH}", "#n/a", "#value!", "#div/0!", "#ref!", "#num!"}
)
PADDING = string.whitespace + "\0"
NULL = pa.nulls(1, pa.string())[0]


def spell(value: Any) -> str | None:
    """
    >>> [spell(value) for value in (7, 7.0, 7.5, True, None, float("nan"))]
    ['7', '7', '7.5', 'true', None, None]
    """
    if value is None or value != value:
        return None
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e19 else repr(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value).encode(errors="backslashreplace").decode()


def pack_text(values: list) -> Column:
    """An array if all are text or null, and otherwise the list."""
    try:
        return pa.array(values, pa.string())
    except (pa.ArrowException, UnicodeError):
        return values


def as_text(column: Column) -> pa.Array:
    """The values as they were written."""
    if isinstance(column, list) and isinstance(column := pack_text(column), list):
        whole = set(map(type, column)) == {int}
        return pa.array(list(map(str if whole else spell, column)), pa.string())
    if pa.types.is_dictionary(column.type):
        return as_text(column.dictionary).take(column.indices)
    if not pa.types.is_floating(column.type):
        try:
            return column.cast(pa.string())
        except pa.ArrowException:
            pass
    return as_text(column.to_pylist())


def read_text(column: Column) -> pa.Array:
    """Text in one spelling: no padding, accents composed, and null for empty."""
    text = pc.ascii_trim(as_text(column), PADDING)
    if pc.all(pc.string_is_ascii(text)).as_py() is False:
        coded = text.dictionary_encode()
        composed = list(map(_composed, coded.dictionary.to_pylist()))
        text = pa.array(composed, pa.string()).take(coded.indices)
    lengths = pc.binary_length(text)
    if pc.min(lengths).as_py() == 0:
        return pc.if_else(lengths.cast(pa.bool_()), text, NULL)
    return text


def _composed(text: str) -> str:
    spaced = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH NO-BREAK SPACE}", "")
    return unicodedata.normalize("NFC", spaced).strip()


def read_key(columns: Sequence[Column]) -> pa.Array:
    """Several fields join with a slash. The key is null only where all of them are missing.

    >>> read_key([["a/b", "a", None], ["c", "b/c", None]]).to_pylist()
    ['a%2Fb/c', 'a/b/c', None]
    """
    *leading, last = map(read_text, columns)
    if not leading:
        return last
    escaped = [
        pc.replace_substring(pc.replace_substring(p, "%", "%25"), "/", "%2F") for p in leading
    ]
    joined = pc.binary_join_element_wise(*escaped, last, "/", null_handling="replace")
    return pc.if_else(pc.coalesce(*leading, last).is_valid(), joined, NULL)


def starts_like(text: pa.Array, pattern: str) -> bool:
    """Arrow is slow to refuse a cast of many values, so a few show whether to ask for one."""
    return pc.all(pc.match_substring_regex(text[:16], pattern)).as_py() is not False
