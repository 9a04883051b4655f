"""Settle how the sample spells its numbers and times, or say why that can't be done."""

import re
from collections.abc import Mapping
from datetime import datetime
from itertools import islice

import msgspec

from stream_detector.errors import InputError, SettingsError
from stream_detector.events import dates, numbers
from stream_detector.events.names import says, words
from stream_detector.events.roles import DateOrder, DecimalMark, FieldOptions, Roles
from stream_detector.events.sample import Field
from stream_detector.events.times import UNITS

COMPACT_DATES = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
MONTH = r"(19|20)\d\d(0[1-9]|1[0-2])"
SPREADSHEET_DAYS = (36_526, 55_000)  # the years 2000 to 2050


def with_spelling(
    roles: Roles, sample: Mapping[str, Field], options: FieldOptions, delimiter: str = ","
) -> Roles:
    """An option comes first, then what the sample shows, then what `roles` already holds."""
    features = [sample[name] for name in roles.features if name in sample]
    time = sample.get(roles.time or "") or Field("", [])
    time_format = options.time_format or _time_format(time, roles.time_format, bool(roles.clock))
    if time_format and time_format not in UNITS:
        _check_pattern(time_format)
    return msgspec.structs.replace(
        roles,
        decimals=dict.fromkeys(roles.features, options.decimal)
        if options.decimal
        else _decimals(features, roles.decimals, delimiter),
        units=roles.units | {field.name: field.unit for field in features if field.unit},
        time_format=time_format,
        date_order=None if time_format else options.date_order or _order(time, roles.date_order),
    )


def _order(time: Field, stored: DateOrder | None) -> DateOrder | None:
    order = dates.shown_order(time.distinct) or stored
    if order == "day-first" and not stored and _may_start_with_year(time):
        raise InputError(
            f"dates such as {time.values[0]!r} in {time.name!r} may start with the year; set "
            "--time-format, with a pattern such as %y-%m-%d, or --date-order day-first"
        )
    for text in () if order else time.distinct:
        if len(set(dates.readings(text).values())) > 1:
            raise InputError(
                f"dates such as {text!r} in {time.name!r} fit both orders; "
                "set --date-order day-first or --date-order month-first"
            )
    return order


def _may_start_with_year(time: Field) -> bool:
    """Read as day-first, 24-03-01 and 24-03-02 would be a year apart."""
    parts = [found.groups() for found in map(dates.SHORT_DATE.match, time.distinct) if found]
    firsts, lasts = ({part[at] for part in parts} for at in (0, 1))
    return len(parts) > 0.9 * len(time.distinct) and len(firsts) < len(lasts)


def _time_format(time: Field, stored: str | None, has_clock: bool) -> str | None:
    if time.dated or time.epoch:
        return stored if time.epoch and stored in UNITS and stored != "excel" else None
    if time.time_pattern or stored or not time.numeric:
        return time.time_pattern or stored
    if all(re.fullmatch(dates.DAY + r"(\d{4}|\d{6})?", text) for text in time.distinct):
        # With its time of day, such a date is ISO 8601.
        return None if has_clock else COMPACT_DATES[len(time.values[0])]
    if says(time.name, "calendar"):
        for shape, pattern in ((dates.YEAR.pattern, "%Y"), (MONTH, "%Y%m")):
            if all(re.fullmatch(shape, text) for text in time.distinct):
                return pattern
    if (unit := words(time.name).rpartition(" ")[2]) in UNITS:
        return unit
    if all(SPREADSHEET_DAYS[0] < number < SPREADSHEET_DAYS[1] for number in time.numbers):
        raise InputError(
            f"times such as {time.values[0]} in {time.name!r} may be a spreadsheet's days or "
            "seconds; set --time-format excel or --time-format s"
        )
    return None


def _check_pattern(pattern: str) -> None:
    try:
        datetime.strptime(datetime.now().astimezone().strftime(pattern), pattern)
        usable = "%" in pattern
    except (ValueError, re.error):
        usable = False
    if not usable:
        units = ", ".join(UNITS)
        raise SettingsError(f"--time-format {pattern!r} is not {units} or a strptime pattern")


def _decimals(
    features: list[Field], stored: dict[str, DecimalMark], delimiter: str
) -> dict[str, DecimalMark]:
    shown = {field.name: field.mark for field in features if field.mark}
    marks = set(shown.values())
    common = marks.pop() if len(marks) == 1 else None
    decimals = dict(stored)
    for field in features:
        mark = shown.get(field.name) or _settle(field, common or stored.get(field.name), delimiter)
        if mark:
            decimals[field.name] = mark
    return decimals


def _settle(field: Field, known: DecimalMark | None, delimiter: str) -> DecimalMark | None:
    """The mark of a field in which no value shows it: all are whole, or like 1,234."""
    marked = (text for text in field.distinct if "." in text or "," in text)
    unsure = list(islice(filter(numbers.is_ambiguous, marked), 1))
    if not unsure:
        return known
    mark: DecimalMark = "," if "," in unsure[0] else "."
    if known is None and mark == "." and delimiter != ";":
        return "."
    if known is not None and (known == mark or not field.plain or delimiter != ","):
        return known
    # Counts of thousands would have some smaller values among them.
    bare = any(re.fullmatch(r"-?\d+", text) for text in field.distinct)
    if not bare and (delimiter != "," or mark == "."):
        return mark
    raise InputError(
        f"{unsure[0]!r} in {field.name!r} may have decimals or thousands; "
        "set --decimal , or --decimal ."
    )
