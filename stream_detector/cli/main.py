"""The `stream-detector` command: finds the subcommand, and turns errors into one line."""

import contextlib
import logging
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from stream_detector import __version__
from stream_detector.connectors.escaping import printable
from stream_detector.errors import DetectorError, SettingsError

COMMANDS = ("demo", "run", "simulate", "cluster", "evaluate", "tune", "report", "inspect")
EXTRAS = {"river": "river", "plotly": "ui"} | dict.fromkeys(
    ["sklearn", "scipy", "threadpoolctl"], "workbench"
)
FAILED, MISUSED, INTERRUPTED = 1, 2, 130

log = logging.getLogger("stream_detector")


def main() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115 (None if closed)
        stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)
    sys.exit(execute(sys.argv[1:]))


def execute(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status."""
    log.handlers = [_Notices()]
    log.setLevel(logging.INFO)
    try:
        status = build_app(arguments)(
            arguments or ["--help"], prog_name="stream-detector", standalone_mode=False
        )
        sys.stdout.flush()
        return status or 0
    except typer.TyperException as error:
        log.error("%s", error.format_message())
        return error.exit_code
    except DetectorError as error:
        log.error("%s", error)
        return MISUSED if isinstance(error, SettingsError) else FAILED
    except (BrokenPipeError, SystemExit) as error:
        if not isinstance(error.__context__ or error, BrokenPipeError):  # typer exits on one
            raise
        # The reader has all that it wants. Python would flush once more at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        log.error(
            "this needs %s; in the project's folder, run: pip install '.[%s]'",
            *(error.name, EXTRAS[error.name]),
        )
        return FAILED
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
        return FAILED
    except MemoryError:
        log.error("out of memory; with many keys, lower --max-keys")
        return FAILED
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED


def build_app(arguments: Sequence[str] = ()) -> typer.Typer:
    # Plain help, because rich alone would take half of the time that `--help` may.
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_top)
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        app.command(name, cls=_Grouped)(import_module(f"{__package__}.{name}").command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print("stream-detector", __version__)
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find anomalies in a stream of events, with a small model per key, and say why."""


class _Grouped(TyperCommand):
    """Help with the options under headings, which typer offers only through rich."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for parameter in sorted(self.get_params(ctx), key=lambda each: each.param_type_name):
            if record := parameter.get_help_record(ctx):
                plain = f"{parameter.param_type_name.title()}s"
                sections[getattr(parameter, "rich_help_panel", None) or plain].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


class _Notices(logging.Handler):
    """One safe line each, to whatever standard error is by then: a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        with contextlib.suppress(OSError):  # a closed log must not stop the detection
            print(level + printable(record.getMessage()), file=sys.stderr, flush=True)
