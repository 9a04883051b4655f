"""`stream-detector demo`."""

from typing import Annotated

import typer

from stream_detector.service.stopping import stop_on_signals


def command(
    scenario: Annotated[
        str, typer.Argument(metavar="[SCENARIO]", help="blobs, sensors or transactions.")
    ] = "sensors",
    seed: Annotated[int, typer.Option(metavar="S", help="Seed of the simulated feed.")] = 0,
    seconds: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Length of the replay; 0 is flat out. [default: 30]"),
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Of the metrics. [default: port 8000, if free]"),
    ] = None,
    ui_listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Of the live page. [default: port 8001, if free]"),
    ] = None,
) -> None:
    """Watch the detector at work on a simulated fleet.

    Needs no broker and no file. Serves the metrics and the live page while it runs, and closes with
    the faults that were caught and missed, and the false alarms.
    """
    with stop_on_signals() as stop:
        from stream_detector.service.demo import demo

        demo(scenario, seed, seconds, listen, ui_listen, stop)
