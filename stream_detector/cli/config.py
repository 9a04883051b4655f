"""Settings from a TOML file, the environment and flags. Each of these overrides the one before."""

import contextlib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import inspect as types

from stream_detector.errors import SettingsError
from stream_detector.service.options import RunOptions
from stream_detector.settings import Settings, unknown_name

PREFIX = "STREAM_DETECTOR_"
# Kubernetes sets such variables in every pod beside a Service called stream-detector[-...].
_SERVICE_LINK = re.compile(r"(.*_)?(service_host|service_port(_.*)?|port(_\d+_.*)?)")
_ENTRY_BOUNDARY = re.compile(r",(?=[^,=]+=)")


def fields_of(kind: type) -> dict[str, types.Field]:
    info = types.type_info(kind)
    assert isinstance(info, types.StructType)
    return {field.name: field for field in info.fields}


# The input's zone and the detector's are one setting, which is listed with the detector's.
FIELDS = {
    name: field for name, field in fields_of(RunOptions).items() if name != "timezone"
} | fields_of(Settings)


def bare(kind: types.Type) -> types.Type:
    """A type without its description and its `| None`."""
    if isinstance(kind, types.UnionType) and kind.includes_none:
        return bare(kind.types[0])
    return bare(kind.type) if isinstance(kind, types.Metadata) else kind


def gather(flags: Mapping[str, Any], config: str | None = None) -> dict[str, Any]:
    """The settings that the user gave, by name. Defaults are left out."""
    config = config or os.environ.get(f"{PREFIX}CONFIG")
    given: dict[str, Any] = {}
    for layer in (_from_file(config) if config else {}, _from_environment(), flags):
        for name, written in layer.items():
            value = _shaped(name, written, from_flag=layer is flags)
            _check_names(name, value, FIELDS[name].type)
            if isinstance(value, dict) and isinstance(given.get(name), dict):
                value = given[name] | value
            given[name] = value
    return given


def _from_file(path: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not a TOML file in UTF-8: {error}") from None
    values = {name.replace("-", "_"): value for name, value in document.items()}
    for name in values:
        if name not in FIELDS:
            raise SettingsError(f"{path}: {unknown_name('setting', name, FIELDS)}")
    return values


def _from_environment() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for variable, text in sorted(os.environ.items()):
        name = variable.removeprefix(PREFIX).lower()
        if not variable.startswith(PREFIX) or not text or name == "config":
            continue
        if name in FIELDS:
            values[name] = _shaped(name, text, from_flag=False)
        elif _SERVICE_LINK.fullmatch(name):
            continue
        elif name.startswith("kafka_"):  # one client setting, so that a secret has its own variable
            values.setdefault("kafka", {})[name.removeprefix("kafka_")] = text
        else:
            nearest = unknown_name("setting", name, FIELDS)
            raise SettingsError(f"environment variable {variable}: {nearest}")
    return values


def _shaped(name: str, value: Any, from_flag: bool) -> Any:
    """Read lists and tables that were written as text. A repeated flag comes as a list."""
    if name == "kafka" and isinstance(value, dict):
        return dict(_as_properties(value))
    if not isinstance(value, str) and not (from_flag and isinstance(value, list | tuple)):
        return value
    texts = [value] if isinstance(value, str) else value
    kind = bare(FIELDS[name].type)
    if isinstance(kind, types.VarTupleType):
        return [item.strip() for text in texts for item in text.split(",") if item.strip()]
    if isinstance(kind, types.DictType):
        if not (from_flag and name == "kafka"):  # as in kcat, a value of -X may hold anything
            texts = [entry for text in texts for entry in _ENTRY_BOUNDARY.split(text)]
        return dict(_entry(name, text, kind) for text in texts)
    if isinstance(kind, types.ListType):
        try:
            return _toml_value(texts[0])
        except ValueError as error:
            raise SettingsError(f"{name} takes a TOML array: {error}") from None
    return None if value == "" and FIELDS[name].default is None else value


def _entry(name: str, text: str, kind: types.DictType) -> tuple[str, Any]:
    entry, equals, value = text.partition("=")
    if not equals:  # the text is not shown, as it may be a secret
        raise SettingsError(f"each entry of {name} is written as NAME=VALUE")
    if isinstance(kind.value_type, types.AnyType):
        with contextlib.suppress(ValueError):
            return entry.strip(), _toml_value(value)
    return entry.strip(), value


def _as_properties(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads `linger.ms = 5` as a nested table with a number in it."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _as_properties(value, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value).lower() if isinstance(value, bool) else str(value)


def _toml_value(text: str) -> Any:
    return tomllib.loads(f"value = {text}")["value"]


def _check_names(name: str, value: Any, kind: types.Type) -> None:
    """msgspec refuses a wrong choice or a wrong nested name too, but offers no right one."""
    kind = bare(kind)
    if isinstance(kind, types.LiteralType) and value not in (None, *kind.values):
        choices = [str(choice) for choice in kind.values]
        raise SettingsError(f"{unknown_name(name, str(value), choices)} ({', '.join(choices)})")
    if isinstance(kind, types.ListType) and isinstance(value, list):
        for item in value:
            _check_names(name, item, kind.item_type)
    if isinstance(kind, types.DictType) and isinstance(value, dict):
        for item in value.values():
            _check_names(name, item, kind.value_type)
    if isinstance(kind, types.StructType) and isinstance(value, dict):
        known = [field.name for field in kind.fields]
        for inner in value.keys() - known:
            raise SettingsError(f"{name}: {unknown_name('setting', inner, known)}")
