"""Numbers as people write them: 1234.5, 1.234,5, (12.50), $3, 21 °C, true, NA."""

import contextlib
import functools
import math
import re
import struct
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_detector.events.roles import DecimalMark
from stream_detector.events.rows import Column, Faults, as_mask, read_each
from stream_detector.events.text import MISSING, as_text, starts_like

SWITCHES = {"yes": 1.0, "on": 1.0, "no": 0.0, "off": 0.0}  # also ordinary words, and Norway
WORDS = (
    dict.fromkeys(MISSING, math.nan)
    | SWITCHES
    | {"true": 1.0, "false": 0.0}
    | {sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")}
    | dict.fromkeys(("-nan", "+nan"), math.nan)
)
LONGEST = 400
PLAIN = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
PLAIN_WITH_COMMA = r"^-?\d+(,\d+)?([eE][-+]?\d+)?$"
CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[€£¥₹]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|MXN|SEK|NOK|DKK|PLN|ZAR)"
)
DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?P<before>{CURRENCY} ?)?(?(sign)|(?P<inner_sign>-)?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,]|[ '](?=[0-9]))*(?:[eE][-+]?[0-9]+)?)(?P<trailing_sign>-)?"
    r" ?(?P<after>(?:[^\W\d_]|[$€£¥₹%°])(?:[^\W\d_]|[/°]){0,6}[23]?)?(?(open)\))"
)
GROUP_MARKS: dict[DecimalMark, str] = {".": ",", ",": "."}
DIGITS: dict[DecimalMark, re.Pattern[str]] = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}((,\d\d)*(?=,))?([{group} ']\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, group in GROUP_MARKS.items()
}


@functools.lru_cache(maxsize=4096)
def readings(text: str) -> tuple[dict[DecimalMark, float], str]:
    """The value under each decimal mark that fits, and the unit.

    >>> readings("1,234"), readings("(1.234,50 €)"), readings("pump-7")
    (({'.': 1234.0, ',': 1.234}, ''), ({',': -1234.5}, '€'), ({}, ''))
    """
    text = unicodedata.normalize("NFKC", text).strip()
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if text.lower() in WORDS:
        return dict.fromkeys(DIGITS, WORDS[text.lower()]), ""
    parts = DRESSED.fullmatch(text) if len(text) <= LONGEST else None
    if not parts:
        return {}, ""
    sign = -1 if parts["open"] or "-" in parts.group("sign", "inner_sign", "trailing_sign") else 1
    values = {
        mark: sign * float(re.sub(rf"[^-+\deE{mark}]", "", parts["digits"]).replace(",", "."))
        for mark, digits in DIGITS.items()
        if digits.fullmatch(parts["digits"])
    }
    return values, (parts["before"] or "").strip() + (parts["after"] or "")


def is_ambiguous(text: str) -> bool:
    values = readings(text)[0]
    return len(values) == 2 and abs(values["."] - values[","]) > 0


def is_number(text: str) -> bool:
    return len(text) <= LONGEST and bool(readings(text)[0])


def parse_number(text: str, decimal: DecimalMark | None = None, unit: str = "") -> float:
    """`decimal` settles only what can be read both ways."""
    if not is_number(text):
        raise ValueError("not a number")
    values, found = readings(text)
    if found not in ("", unit):
        raise ValueError(f"not a number in {unit}" if unit else "not a plain number")
    if decimal is None and "," in text and is_ambiguous(text):
        raise ValueError("the comma may mark decimals or thousands; set --decimal")
    return values.get(decimal or ".", next(iter(values.values())))


def shown_mark(texts: Iterable[str]) -> DecimalMark | None:
    """The decimal mark of most of the first values that can be read only one way."""
    fits = (readings(text)[0] for text in texts if is_number(text))
    votes = Counter(islice((mark for fit in fits if len(fit) == 1 for mark in fit), 9))
    return votes.most_common(1)[0][0] if votes else None


def pack_numbers(values: list) -> Column:
    """An array if all are numbers or null, and otherwise the list."""
    try:
        packed = struct.pack(f"{len(values)}d", *values)
    except struct.error:
        with contextlib.suppress(pa.ArrowException, OverflowError):
            return pa.array(values, pa.float64())
        return values
    return pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(packed)])


def read_numbers(
    column: Column, decimal: DecimalMark | None = None, unit: str = ""
) -> tuple[NDArray[np.float64], Faults]:
    """NaN where a value is missing or at fault."""
    if isinstance(column, list) and isinstance(column := pack_numbers(column), list):
        return _read_mixed(column, decimal, unit)
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return _floats(column), {}
    decimal = "." if pa.types.is_decimal(kind) else decimal
    text = as_text(column)
    if decimal != "," and starts_like(text, PLAIN):
        with contextlib.suppress(pa.ArrowInvalid):
            return _floats(text), {}
    plain = pc.match_substring_regex(text, PLAIN_WITH_COMMA if decimal == "," else PLAIN)
    pointed = pc.replace_substring(text, ",", ".") if decimal == "," else text
    values = np.full(len(text), np.nan)
    values[as_mask(plain)] = _floats(pointed.filter(plain))
    rest = np.flatnonzero(as_mask(pc.invert(plain)))
    return values, read_each(text, rest, lambda cell: parse_number(cell, decimal, unit), values)


def _floats(column: pa.Array) -> NDArray[np.float64]:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _read_mixed(
    column: list, decimal: DecimalMark | None, unit: str
) -> tuple[NDArray[np.float64], Faults]:
    """A real number is never read as text, where a decimal comma would change it."""
    if float not in map(type, column):
        return read_numbers(as_text(column), decimal, unit)
    rows = [row for row, value in enumerate(column) if type(value) is not float]
    values = np.array([value if type(value) is float else np.nan for value in column])
    values[rows], faults = read_numbers(as_text([column[row] for row in rows]), decimal, unit)
    return values, {rows[at]: fault for at, fault in faults.items()}
