"""What a sample of one field's values looks like."""

import random
import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_detector.events import dates, numbers
from stream_detector.events.roles import DecimalMark
from stream_detector.events.rows import Column
from stream_detector.events.text import MISSING, read_text

FEW = 20  # fewer values than this say nothing about how a field varies
CLUES = 200  # odd values that are looked at one by one
IP_ADDRESS = r"^((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.|$)){4}$"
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
        if pc.all(pc.match_substring_regex(self._text, IP_ADDRESS)).as_py():
            return False  # 192.168.100.101 would pass for a number with thousands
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

    @property
    def mixes_units(self) -> bool:
        """Amounts with decimals, of which no one unit has the most."""

        def is_amount(value: str) -> bool:
            has_unit = numbers.is_number(value) and numbers.readings(value)[1]
            return bool(has_unit and re.search(r"\d[.,]\d", value))

        return not self.numeric and not self.repeats and self._mostly(is_amount)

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

    @cached_property
    def time_pattern(self) -> str | None:
        """Of times that only a pattern can read, such as months."""
        if self.plain or self.dated or not self.values:
            return None
        fitting = (p for p in dates.PATTERNS if self._mostly(partial(dates.fits, pattern=p)))
        return next(fitting, None) if any(map(dates.YEAR.search, self.values[:FEW])) else None

    @property
    def lacks_order(self) -> bool:
        if not self.dated or None in dates.readings(self.values[0]):
            return False
        # Of 24-03-01, only the next day shows which end is the year.
        one_day = len({value[:8] for value in self.distinct}) == 1
        is_short = one_day and dates.SHORT_DATE.match(self.values[0])
        return bool(is_short or not dates.shown_order(self.distinct))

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
    def binary(self) -> bool:
        if not self.numeric or len(self.distinct) > FEW:
            return False
        return set(self.numbers) <= {0, 1} or set(self.numbers) <= {-1, 1}

    @property
    def long_codes(self) -> bool:
        """A few long numbers of one length that keep coming back, as those of accounts do."""
        is_long = all(re.fullmatch(r"\d{7,}(?<!000)", value) for value in self.distinct)
        if not is_long or len(set(map(len, self.distinct))) > 1 or self.grouped:
            return False
        return bool(np.ptp(self.numbers) > 1000 * len(self.distinct) and not self.rising)

    @property
    def takes_turns(self) -> bool:
        """Every value once, then every value again."""
        values, size = self.values, len(self.distinct)
        turns = [
            values[at - size] == values[at] != values[at - 1] for at in range(size, len(values))
        ]
        return len(turns) > size and sum(turns) > 0.8 * len(turns)

    @property
    def grouped(self) -> bool:
        """No value comes back after another, as in a file that is sorted by it."""
        return sum(1 for _ in groupby(self.values)) == len(self.distinct)

    @property
    def counts_rows(self) -> bool:
        """Up in ones, also if the rows were shuffled or a few were taken out afterwards."""
        if len(self.numbers) <= FEW or not self.whole:
            return False
        if (steps := np.diff(self.numbers)).min() > 0 and np.mean(steps == 1) > 0.8:
            return True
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
        """One usual value that others interrupt."""
        usual = max(Counter(self.values).values(), default=0)
        return not self.few and usual >= 0.8 * len(self.values) and not self.grouped

    @property
    def prose(self) -> bool:
        return self._mostly(lambda value: len(value) > 60 or value.count(" ") > 3)

    def _is_number(self, value: str) -> bool:
        if value.lower() in numbers.SWITCHES or not numbers.is_number(value):
            return False
        return numbers.readings(value)[1] in ("", self.unit)

    def _mostly(self, holds: Callable[[str], object], values: list[str] | None = None) -> bool:
        values = values or self.values
        # Every nth value would be of one key alone where n keys take turns.
        clues = random.Random(0).sample(values, min(CLUES, len(values)))
        return 2 * sum(bool(holds(value)) for value in clues) > len(clues)
