"""What a sample of one field's values looks like."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_detector.events import dates, numbers
from stream_detector.events.limits import LOOK_AHEAD_ROWS, SAMPLE_ROWS
from stream_detector.events.names import match_names, says
from stream_detector.events.roles import DecimalMark, FieldOptions
from stream_detector.events.rows import Column, Rows
from stream_detector.events.text import MISSING, read_text

FEW = 20  # fewer values than this say nothing about how a field varies
CLUES = 200  # odd values that are looked at one by one
MISSING_TEXT = pa.array(MISSING, pa.string())


class Field:
    def __init__(self, name: str, column: Column) -> None:
        self.name = name
        text = read_text(column).drop_null()
        self._text = text.filter(pc.invert(pc.is_in(pc.utf8_lower(text), MISSING_TEXT)))
        self.values: list[str] = self._text.to_pylist()
        self.filled = len(self.values) / max(len(column), 1)

    @cached_property
    def distinct(self) -> list[str]:
        return list(dict.fromkeys(self.values))

    @cached_property
    def plain(self) -> bool:
        """Nothing but numbers as a program writes them."""
        return bool(pc.all(pc.match_substring_regex(self._text, numbers.PLAIN)).as_py())

    @cached_property
    def numeric(self) -> bool:
        """Mostly numbers, in one unit at most. Codes with leading zeros are text."""
        if pc.any(pc.match_substring_regex(self._text, r"^0\d+$")).as_py() and self.whole:
            return False
        if self.plain:
            return True
        # A sensor may report the same error for most of the sample.
        varied = len(self.distinct) >= FEW and self._mostly(self._is_number, self.distinct)
        return varied or self._mostly(self._is_number)

    @cached_property
    def whole(self) -> bool:
        return bool((self.numbers % 1 == 0).all())

    @cached_property
    def unit(self) -> str:
        if self.plain:
            return ""
        clues = self.values[:CLUES]
        units = Counter(numbers.readings(value)[1] for value in clues if numbers.is_number(value))
        return units.most_common(1)[0][0] if units else ""

    @cached_property
    def mark(self) -> DecimalMark | None:
        """The decimal mark, if the values show it."""
        marked = self._text.filter(pc.match_substring_regex(self._text, "[.,]"))
        telling = pc.invert(pc.match_substring_regex(marked, r"^-?[1-9]\d{0,2}[.,]\d{3}$"))
        return numbers.shown_mark(marked.filter(telling).unique().to_pylist())

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        values = numbers.read_numbers(self._text, self.mark or ".", self.unit)[0]
        return values[np.isfinite(values)].clip(-1e300, 1e300)  # so that differences are finite

    @cached_property
    def dated(self) -> bool:
        return not self.plain and self._mostly(dates.readings)

    @cached_property
    def clock(self) -> bool:
        return not self.plain and self._mostly(dates.is_clock)

    @property
    def lacks_order(self) -> bool:
        if not self.dated or None in dates.readings(self.values[0]):
            return False
        return not dates.shown_order(self.distinct)

    @property
    def epoch(self) -> bool:
        """Sized like a time of this century, in seconds or a thousandth or less of one."""
        if not self.numeric or not len(self.numbers):
            return False
        low, high = np.quantile(self.numbers, [0.1, 0.9])
        return any(9.4e8 * unit < low <= high < 4.2e9 * unit for unit in (1, 1e3, 1e6, 1e9))

    @property
    def few(self) -> bool:
        return len(self.values) < FEW

    @property
    def repeats(self) -> bool:
        return 2 * len(self.distinct) <= len(self.values)

    @property
    def constant(self) -> bool:
        return not self.few and len(self.distinct) == 1

    @property
    def counts_rows(self) -> bool:
        """Up in ones, also if the rows were shuffled afterwards."""
        if len(self.numbers) <= FEW or not self.whole:
            return False
        return any(np.mean(np.diff(n) == 1) > 0.98 for n in (self.numbers, np.sort(self.numbers)))

    @property
    def rising(self) -> bool:
        return float(np.mean(np.diff(self.numbers, prepend=-np.inf) >= 0)) > 0.9

    @property
    def ticks(self) -> bool:
        """Mostly up by one and the same step, as a clock goes and a counter doesn't."""
        steps = np.diff(np.unique(self.numbers))
        return len(steps) >= FEW and self.rising and bool(np.mean(steps == np.median(steps)) > 0.5)

    @property
    def lopsided(self) -> bool:
        """One usual value that others interrupt. In a file sorted by it, none would come back."""
        runs = sum(1 for _ in groupby(self.values))
        usual = max(Counter(self.values).values(), default=0)
        return not self.few and usual >= 0.8 * len(self.values) and runs > len(self.distinct)

    @property
    def prose(self) -> bool:
        return self._mostly(lambda value: len(value) > 60 or value.count(" ") > 3)

    def _is_number(self, value: str) -> bool:
        if value.lower() in numbers.SWITCHES or not numbers.is_number(value):
            return False
        return numbers.readings(value)[1] in ("", self.unit)

    def _mostly(self, holds: Callable[[str], object], values: list[str] | None = None) -> bool:
        values = values or self.values
        clues = values[:: 1 + len(values) // CLUES]
        return 2 * sum(bool(holds(value)) for value in clues) > len(clues)


def look_ahead(
    sample: dict[str, Field],
    rows_of: Callable[[list[str]], Iterable[Rows]],
    options: FieldOptions,
    complete: bool = True,
) -> None:
    """Read on in a file for what its sample leaves open: empty fields, and the order of dates.

    Unless the sample is `complete`, fields that the options name and it lacks count as empty.
    """
    asked = (*options.features, *options.categories, *options.keep, *options.ignore)
    absent = [] if complete else [name for name in asked if not match_names([name], sample)]
    empty = absent + [name for name, field in sample.items() if not field.values]
    unordered = [name for name, field in sample.items() if field.lacks_order]
    wanted = [
        name
        for name in empty + ([] if options.date_order or options.time_format else unordered)
        if name not in options.ignore and not says(name, "label") and not says(name, "remark")
    ]
    wanted = list(dict.fromkeys(wanted + absent))
    for rows in rows_of(list(wanted)) if wanted else ():
        for name in list(wanted):
            later = read_text(rows.column(name)).drop_null()
            if name in empty and (values := Field(name, later).values):
                sample[name] = Field(name, [None] * SAMPLE_ROWS + values[:SAMPLE_ROWS])
                wanted.remove(name)
            elif name in unordered:
                days = pc.replace_substring_regex(later, r"[ T_,]+\d+:.*", "").unique().to_pylist()
                if clues := [day for day in days if dates.shown_order([day])]:
                    sample[name] = Field(name, sample[name].values + clues)
                    wanted.remove(name)
        if not wanted or rows.end > LOOK_AHEAD_ROWS:
            break
