"""Find a CSV table in its first lines: the delimiter, the header, and any titles above it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from stream_detector.errors import InputError, SettingsError
from stream_detector.events import dates, numbers
from stream_detector.events.limits import MAX_FIELDS, MAX_NAME_LENGTH, MAX_RECORD_BYTES
from stream_detector.events.names import entity_rank, says
from stream_detector.events.text import MISSING

DELIMITERS = "\t;|,"  # the comma last, as it also comes in the numbers of the other kinds
HEAD_LINES = 200
JUDGED_CELLS = 40  # of a line
csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
Cells = dict[int, list[str]]  # cells, by line from 0


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    skipped: int  # lines before the first record
    header: int | None  # its line, from 0
    needed: int  # cells that a record must have; further columns have no name


def find_layout(head: list[str], delimiter: str | None = None) -> Layout | None:
    """None while no line holds a number."""
    if delimiter is not None:
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter, delimiter)
        if len(delimiter.encode()) != 1 or delimiter in '"\r\n\0':
            raise SettingsError(
                f"--delimiter {delimiter!r} is not one plain character, tab or space"
            )
        return _layout(head, delimiter)
    fitting = [layout for d in DELIMITERS if (layout := _layout(head, d))]
    tables = [layout for layout in fitting if len(layout.names) > 1]
    columns = [layout for layout in fitting if len(layout.names) == 1 and layout.delimiter != ","]
    # Under a header, one column of numbers with decimal commas is not two without a header.
    ranked = [t for t in tables + columns if t.header is not None] + tables + columns
    best = ranked[0] if ranked else None
    return best if tables else _spaced_layout(head, best) or best


def _spaced_layout(head: list[str], column: Layout | None) -> Layout | None:
    """Spaces part the cells only of lines that are mostly values, which prose is not."""
    layout = _layout(head, " ")
    if layout is None or len(layout.names) == 1:
        return None
    records = [line.strip() for line in head[layout.skipped :] if line.strip()][-JUDGED_CELLS:]
    cells = [cell for line in records for cell in line.split()[:JUDGED_CELLS]]
    if 2 * sum(map(_is_value, cells)) <= len(cells):
        return None
    if column and column.header is not None and layout.header is None:
        return None
    if all(map(numbers.is_number, records)):
        raise InputError(
            f"{records[0][:40]!r} may be one number or several; "
            "set --delimiter space, or --delimiter tab for one column"
        )
    return layout


def _layout(head: list[str], delimiter: str) -> Layout | None:
    lines = _split(head, delimiter)
    valued = {at: cells for at, cells in lines.items() if any(map(_is_value, cells[:JUDGED_CELLS]))}
    if not valued:
        return None
    # Settings and totals above the header may look like a table too, so judge by the last lines.
    tail = [cells for at, cells in lines.items() if at >= min(valued)]
    tail = tail[len(tail) // 2 :]
    width, count = Counter(map(len, reversed(tail))).most_common(1)[0]
    full = [cells for cells in valued.values() if len(cells) == width][-JUDGED_CELLS:]
    if 2 * count < len(tail) or not full:
        return None
    if width > MAX_FIELDS:
        raise InputError(f"{width:,} columns are over the limit of {MAX_FIELDS:,}")
    typed = [
        column
        for column in range(min(width, JUDGED_CELLS))
        if 2 * sum(_is_value(cells[column]) for cells in full) > len(full)
    ]
    first = next((at for at, cells in valued.items() if _is_record(cells, width, typed)), None)
    if first is None:
        return None
    filled = max(_filled_width(cells) for cells in full)
    above = {
        at: cells
        for at, cells in lines.items()
        if at < first and len(cells) >= filled - 1 and 2 * sum(map(bool, cells)) >= filled - 1
        if any(_is_word(cell) for cell in cells) and (len(cells) > 1 or width == 1)
        if len(cells) >= filled or _is_short_header(cells, lines[first])
    }
    if not above and _numbers_columns(lines[first], full[-1]):
        above = {first: lines[first]}
    if not above:
        return Layout(delimiter, _names([""] * width), first, None, width)
    header = max(above, key=lambda at: _header_rank(at, lines, filled, first))
    cells = [""] * (filled - len(above[header])) + above[header]
    cells = [cells[0].lstrip("# "), *cells[1:]]
    after = header + 1 + sum(cell.count("\n") for cell in cells)
    return Layout(delimiter, _names(cells), after, header, _filled_width(cells))


def _split(head: list[str], delimiter: str) -> Cells:
    if delimiter == " ":
        head = [line.strip().removeprefix("# ") for line in head]  # numpy's mark of a header
    lines = {}
    at = 0
    while at < len(head):
        cells, taken = split_record(head[at : at + 5], delimiter)
        if any(cells := [cell.strip() for cell in cells or ()]):
            lines[at] = cells
        at += taken
    return lines


def split_record(lines: Iterable[str], delimiter: str) -> tuple[list[str] | None, int]:
    """The first record's cells and its number of lines; None and 1 if its quotes are broken."""
    padding = rf'" +(?={re.escape(delimiter)}|$)'
    trimmed = ((re.sub(padding, '"', line) if '" ' in line else line) + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, 1


def _is_value(cell: str) -> bool:
    if cell.lower() in numbers.WORDS:
        return cell.lower() in ("true", "false")
    return numbers.is_number(cell) or bool(dates.readings(cell)) or dates.is_clock(cell)


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not _is_value(cell)


def _is_record(cells: list[str], width: int, typed: list[int]) -> bool:
    if len(cells) != width or says(cells[0], "event time"):
        return False
    values = sum(_is_value(cells[column]) for column in typed)
    return values > sum(_is_word(cells[column]) for column in typed)


def _is_short_header(cells: list[str], record: list[str]) -> bool:
    """R writes no name for its column of row numbers."""
    return record[0] == "1" and all(map(_is_word, cells)) and len(cells) > 1


def _numbers_columns(cells: list[str], record: list[str]) -> bool:
    """Columns may be named by rising whole numbers: an array's 0, 1, 2, or wavelengths."""
    named = cells[not cells[0].isdecimal() :]
    if len(named) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in named):
        return False
    counts = list(map(int, named))
    if counts == list(range(len(counts))) and cells is not record:
        return True
    rising = all(a < b for a, b in pairwise(counts))
    return rising and len(named) > 2 and not any(map(str.isdecimal, record[-len(named) :]))


def _filled_width(cells: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def _header_rank(at: int, lines: Cells, width: int, first: int) -> tuple[int, ...]:
    """The fullest line of distinct words; of several, the last that names a time or a key."""
    cells = lines[at]
    judged = cells[:JUDGED_CELLS]
    familiar = any(says(cell, "event time") or says(cell, "value") for cell in judged) or (
        at >= first - 2 and any(entity_rank(cell) is not None for cell in judged)
    )
    return -abs(_filled_width(cells) - width), len(set(filter(_is_word, cells))), familiar, at


def _names(cells: list[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    names = []
    for at, cell in enumerate(cells):
        name = " ".join(cell.split())[:MAX_NAME_LENGTH]
        name = name or ("index" if at == 0 and any(cells) else f"column{at + 1}")
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(names)
