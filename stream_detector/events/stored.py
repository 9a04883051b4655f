"""Stored roles win, unless the options or the input are at odds with them."""

from collections.abc import Mapping

import msgspec

from stream_detector.errors import StateError
from stream_detector.events.inference import time_option
from stream_detector.events.names import find_fields, folded, match_names
from stream_detector.events.roles import FieldOptions, Roles, listed
from stream_detector.events.sample import Field

ADVICE = "use the same fields, or start a new state"


def check_options(roles: Roles, options: FieldOptions) -> None:
    asked = {
        "features": (options.features, roles.features),
        "categories": (options.categories, roles.categories),
        "key": (options.key, roles.key),
        "time": (time_option(options, dict.fromkeys(roles.time_fields)), roles.time_fields),
    }
    for option, (given, stored) in asked.items():
        if given and set(map(folded, given)) != set(map(folded, stored)):
            raise StateError(
                f"the state has {option} [{listed(stored)}], but --{option} names "
                f"[{listed(given)}]; {ADVICE}"
            )
    judged = [name for _, stored in asked.values() for name in stored]
    if ignored := match_names(judged, set(options.ignore) - set(roles.left_out)):
        raise StateError(f"the state uses [{listed(ignored)}], which --ignore names; {ADVICE}")


def fit_stored(
    roles: Roles, sample: Mapping[str, Field], options: FieldOptions, complete: bool, live: bool
) -> Roles:
    """`complete` says that the sample has every field of the input, as a header does."""
    needed = (*roles.features, *roles.key, *roles.time_fields, *roles.categories)
    lacking = [name for name in needed if name not in sample]
    known = {*roles.fields, *roles.left_out, *options.ignore}
    new = [name for name in sample if name not in known]
    absent = [name for name in lacking if name in roles.features]
    replaced = absent and any(sample[name].numeric for name in new)
    unkeyed = not live and any(name in lacking for name in (*roles.key, *roles.time_fields))
    if lacking and (complete or unkeyed or replaced):
        instead = f" and has [{listed(new)}] instead" if new else ""
        raise StateError(
            f"the state has features [{listed(roles.features)}], but the input lacks "
            f"[{listed(lacking)}]{instead}; {ADVICE}"
        )
    keep = find_fields(
        options.keep,
        [*sample, *roles.fields, *roles.left_out],
        "keep",
        may_come=live and not complete,
    )
    return msgspec.structs.replace(roles, keep=tuple(dict.fromkeys((*roles.keep, *keep))))
