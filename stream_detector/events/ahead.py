"""Read on in a file for what its sample leaves open."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow.compute as pc

from stream_detector.events import dates
from stream_detector.events.limits import LOOK_AHEAD_ROWS, SAMPLE_ROWS
from stream_detector.events.names import is_unnamed, match_names, says
from stream_detector.events.roles import FieldOptions, Roles
from stream_detector.events.rows import Rows, as_mask
from stream_detector.events.sample import CLUES, FEW, Field
from stream_detector.events.text import read_text
from stream_detector.events.times import NAT, read_stamps

RowsOf = Callable[[list[str]], Iterable[Rows]]  # these fields of a file, from its start


def look_ahead(
    sample: dict[str, Field], rows_of: RowsOf, options: FieldOptions, complete: bool
) -> None:
    """Add to `sample` the values of empty fields, of possible labels, and dates that show an order.

    Unless the sample is `complete`, fields that the options name and it lacks count as empty.
    """
    asked = (*options.features, *options.categories, *options.keep, *options.ignore)
    absent = [] if complete else [name for name in asked if not match_names([name], sample)]
    empty = absent + [name for name, field in sample.items() if not field.values]
    resting = [
        n for n, field in sample.items() if is_unnamed(n) and field.constant and field.binary
    ]
    unordered = [name for name, field in sample.items() if field.lacks_order]
    if options.date_order or options.time_format:
        unordered = []
    wanted = [
        name
        for name in empty + resting + unordered
        if name not in options.ignore and not says(name, "label") and not says(name, "remark")
    ]
    wanted = list(dict.fromkeys(wanted + absent))
    for rows in rows_of(list(wanted)) if wanted else ():
        for name in list(wanted):
            later = read_text(rows.column(name)).drop_null()
            known: list = [None] * SAMPLE_ROWS if name in empty else sample[name].values
            if name in empty:
                clues = Field(name, later).values[:SAMPLE_ROWS]
            elif name in resting:
                values = Field(name, later.unique()).values
                clues = [value for value in values if value != known[0]][:CLUES]
            else:
                days = pc.replace_substring_regex(later, r"[ T_,]+\d+:.*", "").unique().to_pylist()
                others = (day for day in days if not known[0].startswith(day))
                clues = [day for day in others if dates.shown_order([day])]
            if clues:
                sample[name] = Field(name, known + clues)
                wanted.remove(name)
        if not wanted or rows.end > LOOK_AHEAD_ROWS:
            break


def sorted_by(
    sample: dict[str, Field], rows_of: RowsOf, options: FieldOptions, roles: Roles
) -> str | None:
    """In a file of one series after another, the field that first changes as time starts again."""
    if not roles.time:
        return None
    taken = match_names(sample, (*options.features, *options.categories, *roles.time_fields))
    steady = {
        name: field.values[0]
        for name, field in sorted(sample.items(), key=lambda item: item[1].numeric)
        if name not in taken and roles.left_out.get(name) not in ("ignored", "label")
        if not field.few and len(set(field.values[:FEW])) == 1
        if not field.dated and (field.whole or not field.numeric)
    }
    ends = np.empty(0, np.int64)  # the first time and the latest
    for rows in rows_of([roles.time, *steady]) if steady else ():
        times = read_stamps(rows.column(roles.time), roles)[0]["time"]
        for name, value in list(steady.items()):
            changes = np.flatnonzero(as_mask(pc.not_equal(read_text(rows.column(name)), value)))
            if len(changes):
                before, now = np.append(ends, times[: changes[0]]), times[changes[0]]
                before = before[before != NAT]
                if len(before) and NAT < now < before[0] // 2 + before[-1] // 2 < before[-1]:
                    return name
                del steady[name]
        if len(known := np.append(ends, times[times != NAT])):
            ends = known[[0, -1]]
        if not steady or rows.end > LOOK_AHEAD_ROWS:
            break
    return None
