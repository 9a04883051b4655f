"""What the workbench commands share: their common options, and tables or JSON as output."""

import contextlib
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from stream_detector.connectors.escaping import printable
from stream_detector.errors import SettingsError

if TYPE_CHECKING:
    from stream_detector.connectors.outputs import Output

File = Annotated[str, typer.Argument(metavar="FILE", help="A file as for run, - or sim://...")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Label = Annotated[
    str | None, typer.Option(metavar="F", help="Field of labels. It is never judged.")
]
Positive = Annotated[
    list[str] | None,
    typer.Option(
        metavar="VALUE", help="A label that marks an anomaly, if its spelling doesn't say."
    ),
]
ConfigOutput = Annotated[
    str | None,
    typer.Option("-o", "--output", metavar="FILE.toml", help="Write a config for run here."),
]


def open_output(context: typer.Context, path: str | None) -> "Output | None":
    """Opened before the work, to fail early. An older file stays until there is a result."""
    from stream_detector.connectors.outputs import Output, check_distinct

    if path is None:
        return None
    if path == "-":
        raise SettingsError("standard output has the results, so -o needs the name of a file")
    check_distinct(path, *filter(None, [context.params["file"], context.params["config"]]))
    return context.with_resource(contextlib.closing(Output(path)))


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def cell(value: Any) -> str:
    """
    >>> [cell(value) for value in (None, 12000, 0.123456, 1234567.8, "pump")]
    ['-', '12,000', '0.1235', '1,234,568', 'pump']
    """
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    return "-" if value is None else f"{value:,}" if type(value) is int else str(value)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Names on the left and figures on the right, never cut short, and then a blank line."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell(value))) for value in row))
    Console(width=100_000).print(table, "")


def print_evaluations(columns: Sequence[tuple[str, Any]]) -> None:
    """Evaluations side by side, each under its title."""
    names = columns[0][1].__struct_fields__[1:]
    print_table(
        ["", *(title for title, _ in columns)],
        ([name.replace("_", " "), *(getattr(each, name) for _, each in columns)] for name in names),
    )
