"""Flags made from the settings classes, so that each setting is declared once."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_args

import msgspec
import typer
from msgspec import inspect as types

from stream_detector.cli.config import FIELDS, bare, gather
from stream_detector.settings import parse

# Each heading of the help covers the settings from the one named here to the next.
_HEADINGS = {
    "key": "Fields",
    "source": "Input and output",
    "listen": "Monitoring",
    "group": "Kafka",
    "method": "Detection",
    "warmup": "Learning",
    "clusters": "Methods",
    "overrides": "Exceptions by key",
}
_SHORT_FLAGS = {"kafka": "-X"}
_METAVARS = {
    "to": "SINK",
    "time": "F",
    "state": "DIR",
    "seed_state": "DIR",
    "listen": "HOST:PORT",
    "ui_listen": "HOST:PORT",
    types.VarTupleType: "F,G",
    types.DictType: "NAME=VALUE",
    types.ListType: "TOML",
    types.IntType: "N",
    types.FloatType: "X",
}


def configurable(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter of a settings class by its flags, and add `--config`.

    A parameter annotated `Settings`, `FieldOptions` or `RunOptions` receives that object, checked.
    A parameter called `given` receives the settings that the user gave, by name and not yet
    checked; `Annotated[dict, Settings]` on it adds that class's flags. Where the command has a
    parameter of its own with a setting's name, that one takes the flag.
    """
    parameters = inspect.signature(command, eval_str=True).parameters
    classes = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if _is_settings(parameter.annotation)
    }
    own = {name: each for name, each in parameters.items() if name not in (*classes, "given")}
    unbuilt = get_args(parameters["given"].annotation) if "given" in parameters else ()
    kinds = [*classes.values(), *filter(_is_settings, unbuilt)]
    offered = {name for kind in kinds for name in kind.__struct_fields__}
    names = [name for name in FIELDS if name in offered and name not in own]

    @functools.wraps(command)
    def configured(config: str | None, **arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in names}
        given = gather({name: flags[name] for name in names if flags[name] is not None}, config)
        arguments |= {name: build(kind, given) for name, kind in classes.items()}
        command(**arguments, **({"given": given} if "given" in parameters else {}))

    config = typer.Option("--config", metavar="FILE.toml", help="Read settings from this file.")
    added = {"config": Annotated[str | None, config]} | {name: _flag(name) for name in names}
    keyword = inspect.Parameter.KEYWORD_ONLY
    signature = [each.replace(kind=keyword) for each in own.values()] + [
        inspect.Parameter(name, keyword, default=None, annotation=annotation)
        for name, annotation in added.items()
    ]
    configured.__signature__ = inspect.Signature(signature)  # type: ignore[attr-defined]
    configured.__annotations__ = {each.name: each.annotation for each in signature}
    return configured


def build(kind: Any, given: Mapping[str, Any]) -> Any:
    """An object of the settings class `kind`, from those of `given` that belong to it."""
    return parse(kind, {name: given[name] for name in kind.__struct_fields__ if name in given})


def _is_settings(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def heading(name: str) -> str:
    names = list(FIELDS)
    return next(_HEADINGS[each] for each in names[names.index(name) :: -1] if each in _HEADINGS)


def flag_names(name: str) -> list[str]:
    return [*filter(None, [_SHORT_FLAGS.get(name)]), f"--{name.replace('_', '-')}"]


def description(name: str) -> str:
    kind = FIELDS[name].type
    assert isinstance(kind, types.Metadata) and kind.extra_json_schema
    choices = bare(kind)
    listed = ""
    if isinstance(choices, types.LiteralType):
        listed = f" One of {', '.join(f'`{choice}`' for choice in choices.values)}."
    return kind.extra_json_schema["description"] + listed


def default_text(name: str) -> str:
    default = FIELDS[name].default
    if default in (msgspec.NODEFAULT, None, "", ()):
        return ""
    return str(default).lower() if isinstance(default, bool) else str(default)


def _flag(name: str) -> Any:
    """Every flag is text or a switch, and None when absent: `parse` does the checking."""
    if name == "source":
        return Annotated[str | None, typer.Argument(metavar="SOURCE", help=description(name))]
    kind, flags = bare(FIELDS[name].type), flag_names(name)
    default = default_text(name)
    written: Any = str | None
    if isinstance(kind, types.BoolType):
        written, flags = bool | None, [f"{flags[0]}/--no-{flags[0][2:]}"]
    elif isinstance(kind, types.VarTupleType | types.DictType):
        written = list[str] | None
    option = typer.Option(
        *flags,
        metavar=_METAVARS.get(name) or _METAVARS.get(type(kind), "TEXT"),
        help=description(name) + (f" [default: {default}]" if default not in ("", "false") else ""),
        show_default=False,
        rich_help_panel=heading(name),
    )
    return Annotated[written, option]
