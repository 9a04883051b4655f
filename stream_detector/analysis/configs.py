"""The configs that `cluster` and `tune` write for `run`."""

from typing import Any

import msgspec

from stream_detector.analysis.history import History
from stream_detector.analysis.labels import BLANK, spelling
from stream_detector.events.roles import FieldOptions


def changed(values: msgspec.Struct) -> dict[str, Any]:
    """The settings that aren't at their default, as TOML can hold them: it has no null."""
    given, defaults = msgspec.to_builtins([values, type(values)()])
    return _without_none({name: given[name] for name in given if given[name] != defaults[name]})


def field_config(history: History, fields: FieldOptions) -> dict[str, Any]:
    """The fields as the replay read them, so that `run` judges the same and never the label."""
    roles = history.roles
    # A label of text or of several classes could pass for the key. Any other is left out by naming
    # the features, and ignoring it by name would make `run` refuse a file that has no labels.
    classes = set(map(spelling, history.labels[1])) - {BLANK} if history.label else set()
    could_be_key = not roles.key and (len(classes) > 2 or any(map(_is_text, classes)))
    label = [history.label] if history.label and could_be_key else []
    settled = msgspec.structs.replace(
        fields,
        key=roles.key,
        time=",".join(roles.time_fields) or None,
        features=roles.features,
        categories=roles.categories,
        ignore=tuple(dict.fromkeys([*fields.ignore, *label])),
    )
    return changed(settled)


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_none(each) for name, each in value.items() if each is not None}
    return [_without_none(each) for each in value] if isinstance(value, list | tuple) else value


def _is_text(word: str) -> bool:
    return word not in ("true", "false") and any(letter.isalpha() for letter in word)
