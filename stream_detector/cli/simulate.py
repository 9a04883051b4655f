"""`stream-detector simulate`."""

from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from stream_detector.cli.config import gather
from stream_detector.errors import SettingsError
from stream_detector.service.stopping import stop_on_signals

DEFAULT_EVENTS = 100_000
SLOWEST = 0.001  # events a second


def _option(metavar: str, text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text, show_default=False)


def command(
    scenario: Annotated[
        str, typer.Argument(metavar="SCENARIO", help="blobs, sensors or transactions.")
    ],
    events: Annotated[
        str | None,
        _option("N", f"A number, or `endless`. [default: {DEFAULT_EVENTS}; endless with --rate]"),
    ] = None,
    seed: Annotated[int, _option("S", "The same seed gives the same events. [default: 0]")] = 0,
    to: Annotated[
        str, _option("SINK", "A .jsonl, .csv, .parquet or .gz file, - or a Kafka URL. [default: -]")
    ] = "-",
    rate: Annotated[float | None, _option("X", "Events a second. [default: flat out]")] = None,
    faults: Annotated[str | None, _option("FILE", "List the faults in this file.")] = None,
    keys: Annotated[int | None, _option("N", "Number of sensors, cards or series.")] = None,
    interval: Annotated[
        float | None, _option("X", "Mean seconds of event time between two events of a key.")
    ] = None,
    fault_rate: Annotated[float | None, _option("X", "Faults per event; 0 for none.")] = None,
    start: Annotated[
        str | None, _option("TIME", "ISO time of the first event, or `now`. [default: 2026-01-01]")
    ] = None,
    inject: Annotated[
        list[str] | None,
        _option("KIND:KEYS@AT[/N]", "sensors: a fault of N readings, such as stuck:pump-0003@600."),
    ] = None,
    features: Annotated[int | None, _option("N", "blobs: number of features.")] = None,
    clusters: Annotated[int | None, _option("N", "blobs: number of clusters.")] = None,
    kafka: Annotated[
        list[str] | None, _option("NAME=VALUE", "Kafka client setting, as in kcat.", "-X")
    ] = None,
) -> None:
    """Write a seeded, labelled feed with faults in it."""
    if rate is not None and not rate >= SLOWEST:
        raise SettingsError(f"--rate must be at least {SLOWEST}")
    if events is None and rate is None:  # flat out and endless, it would soon fill a disk
        events = str(DEFAULT_EVENTS)
    given = {
        "events": None if events == "endless" else events,
        "seed": seed,
        "keys": keys,
        "interval": interval,
        "fault_rate": fault_rate,
        "start": datetime.now(UTC) if start == "now" else start,
        "inject": inject,
        "features": features,
        "clusters": clusters,
    }
    client = gather({"kafka": kafka or []})["kafka"]
    with stop_on_signals() as stop:
        from stream_detector.service.simulating import simulate

        simulate(scenario, given, to, faults, rate, client, stop)
