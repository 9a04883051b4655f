"""Choose the fields' roles from the user's options, their names and a sample of their values."""

import re
from collections.abc import Mapping

import numpy as np

from stream_detector.errors import InputError, SettingsError
from stream_detector.events.dates import DAY, shown_order
from stream_detector.events.limits import MAX_CATEGORIES, MAX_FEATURES
from stream_detector.events.names import entity_rank, find_fields, is_unnamed, says, words
from stream_detector.events.roles import FieldOptions, Roles, listed
from stream_detector.events.sample import FEW, Field
from stream_detector.events.series import parts_readings, shares_times
from stream_detector.events.times import read_stamps

HASH = re.compile(r"[0-9a-fA-F-]{16,}")
VERDICTS = {"anomaly", "anomalous", "abnormal", "outlier", "attack", "fraud", "spike"}


def infer_roles(
    sample: Mapping[str, Field],
    options: FieldOptions,
    own_key: str | None = None,
    live: bool = False,
    may_come: bool = False,
) -> Roles:
    """`own_key` is the message's own key, which is preferred to any field. A `live` sample is one
    record, and if more fields `may_come`, the options can name some that it lacks."""
    named = _named(sample, options, may_come)
    taken = {name for role, names in named.items() if role != "keep" for name in names}
    free = {name: field for name, field in sample.items() if name not in taken}
    time = named["time"] or _choose_time(free)
    free = {name: field for name, field in free.items() if name not in time}
    key = named["key"] or _choose_key(free, own_key)
    if not named["key"] and own_key is None:
        judged = [sample[name] for name in named["features"] if name in sample]
        key = _complete_key(key, free, [sample[n] for n in time if n in sample], judged)
    labels = _unnamed_labels([field for name, field in free.items() if name not in key])

    features, categories, keep = (list(named[role]) for role in ("features", "categories", "keep"))
    left_out = dict.fromkeys(named["ignore"], "ignored")
    for name, field in free.items():
        if name in key:
            continue
        role = "the message's key" if field.values[:1] == [own_key] else _role(field, live)
        if name in labels:
            left_out[name] = "label"
        elif role == "event id" and name not in keep:
            keep.append(name)
        elif role in ("feature", "category") and options.features:
            left_out[name] = "not asked for"
        elif role == "seldom repeats" and field.mixes_units and not options.features:
            raise InputError(
                f"{name!r} mixes units or currencies ({listed(field.distinct[:4])}); "
                "convert it to one, or --ignore the field"
            )
        elif role == "feature":
            features.append(name)
        elif role == "category" and not options.categories and len(categories) < MAX_CATEGORIES:
            categories.append(name)
        else:
            left_out[name] = "text" if role == "category" else role

    roles = Roles(
        features=tuple(features),
        key=key,
        own_key=own_key is not None and not key,
        time=time[0] if time else None,
        clock=time[1] if time[1:] else None,
        categories=tuple(categories),
        keep=tuple(keep),
        left_out={n: why for n, why in left_out.items() if n not in keep or why == "ignored"},
        unproven=tuple(n for n in features if n not in named["features"] and not sample[n].values),
    )
    _check(roles, sample)
    return roles


def time_option(options: FieldOptions, present: Mapping[str, object]) -> tuple[str, ...]:
    if not options.time:
        return ()
    return (options.time,) if options.time in present else tuple(options.time.split(",", 1))


def _named(
    sample: Mapping[str, Field], options: FieldOptions, may_come: bool
) -> dict[str, tuple[str, ...]]:
    """The fields that the options name, in the input's spelling."""
    asked = {
        "time": time_option(options, sample),
        **{r: getattr(options, r) for r in ("key", "features", "categories", "keep", "ignore")},
    }
    named = {role: find_fields(names, sample, role, may_come) for role, names in asked.items()}
    for role in ("time", "key", "categories", "ignore"):
        if both := [name for name in named["features"] if name in named[role]]:
            raise SettingsError(f"--features and --{role} both name {listed(both)}")
    return named


def _choose_time(fields: Mapping[str, Field]) -> tuple[str, ...]:
    def fits(field: Field) -> bool:
        if field.dated or (field.epoch and says(field.name, "maybe time")):
            return True
        if field.epoch and (field.ticks or (is_unnamed(field.name) and field.rising)):
            return True
        if field.time_pattern:  # not a card's expiry, nor a code such as 2001-03
            named = any(says(field.name, m) for m in ("time", "maybe time", "calendar"))
            return named or (field.grouped and not field.constant and not field.few)
        if not field.numeric or not (says(field.name, "time") or says(field.name, "event time")):
            return False
        # A bare `time` or `t` may be a duration or a temperature, which would not keep rising.
        return field.epoch or (field.rising and (says(field.name, "event time") or not field.few))

    def rank(field: Field) -> tuple[bool, ...]:
        named = says(field.name, "time") or says(field.name, "maybe time")
        is_date, is_event_time = field.dated or field.epoch, says(field.name, "event time")
        return not is_date, not is_event_time, not _in_order(field), not named

    found = min(filter(fits, fields.values()), key=rank, default=None)
    if found is None:
        for field in fields.values():
            named = says(field.name, "event time") or words(field.name) == "date"
            if named and field.values and not field.numeric and not field.clock:
                raise InputError(
                    f"can't read {field.values[0][:40]!r} in {field.name!r} as a time; "
                    f"set --time-format, or --ignore the field"
                )
        return ()
    clocks = [f.name for f in fields.values() if f.clock and not says(f.name, "duration")]
    is_day = (found.dated and ":" not in found.values[0]) or re.fullmatch(DAY, found.values[0])
    return (found.name, *clocks[:1]) if is_day else (found.name,)


def _in_order(field: Field) -> bool:
    """As the events' own times are, while dates of birth or of signing up are not."""
    spelling = Roles(features=(), date_order=shown_order(field.distinct) or "day-first")
    steps = np.sign(np.diff(read_stamps(field.values, spelling)[0]["time"]))
    return bool(field.few or abs(steps.sum()) > 0.5 * np.count_nonzero(steps))


def _choose_key(fields: Mapping[str, Field], own_key: str | None) -> tuple[str, ...]:
    """The thing that is watched, and in a long-form feed also what is measured of it."""
    nameable = [
        field
        for field in fields.values()
        if field.filled > 0.5 and not field.dated and _role(field, live=False) != "label"
    ]
    ranks = {field.name: rank for field in nameable if (rank := _key_rank(field)) is not None}
    ranked = sorted(ranks, key=lambda name: (fields[name].values[0] != own_key, ranks[name]))
    readings = [name for name, field in fields.items() if _role(field, live=False) == "feature"]
    if len(readings) == 1 and ranked[:1] == readings:
        ranked = ranked[1:]  # the only reading, even if it is called `sensor`
    is_long = len(readings) <= 2 and any(says(name, "value") for name in readings)
    things = {name for name in ranked if entity_rank(name) is not None}
    metrics = [f.name for f in nameable if _is_metric(f, is_long, bool(things - {f.name}))][:1]
    if own_key is not None and not metrics:
        return ()
    return (*[name for name in ranked if name not in metrics][:1], *metrics)


def _complete_key(
    key: tuple[str, ...], fields: Mapping[str, Field], time: list[Field], judged: list[Field]
) -> tuple[str, ...]:
    """Add a field whose name says nothing, if the values show that it parts separate series."""
    roles = {name: _role(field, live=False) for name, field in fields.items() if name not in key}
    readings = judged or [fields[name] for name, role in roles.items() if role == "feature"]
    possible = [
        field
        for field in sorted(map(fields.__getitem__, roles), key=lambda field: field.numeric)
        if roles[field.name] not in ("label", "another time", "part of a date")
        if not field.numeric or (field.whole and not says(field.name, "value"))
        if field.repeats and readings != [field]
    ]
    for field in possible:
        if shares_times(field, time, [fields[name] for name in key]):
            return field.name, *key
    for field in () if key else possible:
        if field.numeric:
            if roles[field.name] == "feature" and (
                field.long_codes or parts_readings(field, readings)
            ):
                return (field.name,)
        elif _may_be_key(field) and (
            field.takes_turns or (field.grouped and not time) or parts_readings(field, readings)
        ):
            return (field.name,)
    return key


def _is_metric(field: Field, is_long: bool, has_thing: bool) -> bool:
    if field.numeric and not (says(field.name, "id") and (field.repeats or field.few)):
        return False
    if says(field.name, "metric"):
        return is_long or words(field.name).startswith("metric")
    # Beside another key, a `sensor` or `name` such as "temp" says what was measured.
    is_word = not any(map(str.isdigit, field.values[0]))
    return is_long and has_thing and is_word and words(field.name) in ("sensor", "name", "key")


def _key_rank(field: Field) -> tuple[int, int] | None:
    name, is_id = field.name, says(field.name, "id")
    if field.numeric and not field.whole:
        return None
    if (rank := entity_rank(name)) is not None:
        # `sensor` with numbers names a key; `cpu_user` and `sensor_1` are readings.
        bare = " " not in words(name) and (field.repeats or field.few or says(name, "payer"))
        if is_id or not field.numeric or bare:
            return int(field.constant), rank
    if words(name) == "unit" and field.numeric and (field.repeats or field.few):
        return 2, 0
    if _is_event_id(field):
        return (3, 0) if field.repeats and words(name) == "id" else None
    if _role(field, live=False) == "row number" or not (field.repeats or field.few):
        return None
    if field.filled < 0.99:  # a guess must not cost the events that lack the field
        return None
    if is_id and not says(name, "category"):
        return 2, int(field.constant)
    if says(name, "source") and not field.numeric:
        return 3, 1  # even if constant: the file may be sorted by it
    # Words such as `red` need more proof than `P-101`, which a single record can't give.
    numbered = all(any(map(str.isdigit, value)) for value in field.distinct)
    return (4, 0) if _may_be_key(field) and (numbered or field.few) else None


def _may_be_key(field: Field) -> bool:
    """As a key, a status would give its rare values a model of their own, and so hide them."""
    other = any(says(field.name, m) for m in ("category", "code", "remark", "part of a date"))
    is_text = _role(field, live=False) == "category" and not field.time_pattern
    return is_text and field.filled >= 0.99 and not (other or field.lopsided)


def _is_event_id(field: Field) -> bool:
    """A nested `id` that repeats, such as `dev.id`, is that of the thing which holds it."""
    return says(words(field.name) if field.repeats else field.name, "event id")


def _is_label(field: Field) -> bool:
    name = field.name
    if says(name, "label"):
        return True
    if not field.numeric:
        is_verdict = len(field.distinct) <= FEW and not VERDICTS.isdisjoint(
            map(str.lower, field.distinct)
        )
        return is_verdict or says(name, "maybe label")
    # `page_fault` is one only while it has few values.
    if not field.whole or len(field.distinct) > FEW:
        return False
    if says(name, "binary label"):
        return set(field.numbers) in ({0, 1}, {-1, 1})
    return says(name, "maybe label") or says(name, "numbered label")


def _unnamed_labels(fields: list[Field]) -> list[str]:
    """Columns of 0 and 1 that have no name. Many are switches, of which the last may be a label."""
    readings = [field for field in fields if _role(field, live=False) == "feature"]
    flags = [f for f in readings if is_unnamed(f.name) and f.binary and not f.constant]
    if len(flags) == len(readings):
        return []
    if flags and flags[0].few:  # among counts, one 0 or 1 says nothing
        is_marked = all("." in f.values[0] for f in readings[:-1] if f.values)
        return [f.name for f in flags if f is fields[-1] and is_marked and "." not in f.values[0]]
    return [field.name for field in flags if len(flags) <= 2 or field is fields[-1]]


def _role(field: Field, live: bool) -> str:
    """`feature`, `category`, `event id`, or why the field is left out."""
    name = field.name
    measured = field.numeric and not field.whole
    if _is_label(field):
        return "label"
    for meaning in ("row number", "part of a date"):
        if says(name, meaning) and field.plain and field.whole:
            return meaning
    if _is_event_id(field) and not measured:
        return "event id"
    if field.dated or field.clock or (field.epoch and says(name, "time")):
        return "another time"
    if field.epoch and (says(name, "maybe time") or says(name, "event time")):
        return "another time"
    is_timer = says(name, "maybe time") and field.numeric and not (field.few or field.repeats)
    if is_timer and (np.diff(field.numbers) >= 0).all():  # a duration would also fall
        return "another time"
    is_id = says(name, "id") or (entity_rank(name) is not None and words(name).endswith("id"))
    is_kind = says(name, "category") and (field.few or field.repeats)
    if not field.values:
        if not live or is_id or says(name, "remark"):
            return "empty"
        return "category" if says(name, "category") else "feature"
    if measured or (field.numeric and not (is_id or says(name, "code") or is_kind)):
        if says(name, "version"):
            return "version"
        return "row number" if field.counts_rows and not says(name, "value") else "feature"
    if field.constant:
        return "constant"
    if field.prose or says(name, "remark") or name.rpartition(".")[2].isdigit():
        return "unit" if says(name, "unit") else "free text"
    if says(name, "category") and (field.few or len(field.distinct) < len(field.values)):
        return "category"
    if field.repeats or (field.few and not is_id and not HASH.fullmatch(field.values[0])):
        return "category"
    return "id" if is_id else "seldom repeats"


def _check(roles: Roles, sample: Mapping[str, Field]) -> None:
    if absent := [name for name in (*roles.key, *roles.time_fields) if name not in sample]:
        raise InputError(f"there is no field {listed(absent)} (only {listed(sample)})")
    if not sample:
        raise InputError("the records hold only arrays or nothing; take the events out, as with jq")
    if len(roles.features) == len(roles.unproven):
        raise InputError(f"no field holds numbers to judge ({roles}); name some with --features")
    for name in roles.features:
        if name in sample and sample[name].values and not len(sample[name].numbers):
            raise InputError(f"the feature {name!r} holds no numbers; for text, use --categories")
    for role, most in (("features", MAX_FEATURES), ("categories", MAX_CATEGORIES)):
        if (count := len(getattr(roles, role))) > most:
            raise InputError(
                f"{count:,} {role} are over the limit of {most:,}; choose with --{role}"
            )
