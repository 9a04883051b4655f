"""Put a run together: source, keeper, sink and observers, and take it apart again."""

import gc
import logging
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

from stream_detector.connectors.kafka.address import is_kafka
from stream_detector.connectors.outputs import Output, check_distinct
from stream_detector.connectors.ports import Sink, Source, Telemetry
from stream_detector.connectors.records import Records
from stream_detector.connectors.sinks import FileSink
from stream_detector.connectors.sources import open_source
from stream_detector.connectors.writers import format_of
from stream_detector.detector import Detector
from stream_detector.errors import SettingsError
from stream_detector.service import loop, snapshots
from stream_detector.service.keepers import FolderKeeper, MemoryKeeper, as_given
from stream_detector.service.options import RunOptions
from stream_detector.service.origins import Input
from stream_detector.service.pacing import Paced
from stream_detector.service.progress import Progress
from stream_detector.service.rejects import RejectReporter
from stream_detector.service.relay import Batches, Relay
from stream_detector.service.summary import Summary
from stream_detector.settings import Settings, seconds

log = logging.getLogger("stream_detector")


class _Parts(NamedTuple):
    source: Source
    keeper: loop.Keeper
    sink: Sink
    summary: Summary
    rejects: RejectReporter


def run(options: RunOptions, given: Mapping[str, Any], stop: threading.Event) -> None:
    """Do what `stream-detector run` does. `given` holds the settings that the user gave."""
    _check(options)
    telemetry = Telemetry()
    with ExitStack() as stack:
        observers = _serve(stack, options, telemetry)  # first, so that probes answer at once
        connect = _from_kafka if is_kafka(options.source) else _from_one_partition
        source, keeper, sink, summary, rejects = connect(stack, options, given, telemetry)
        observers += [summary, rejects]
        if not options.quiet:
            observers.append(stack.enter_context(closing(Progress(source, summary.tally))))
        gc.freeze()  # or each full collection walks all of numba, and holds up scrapes meanwhile
        stack.callback(gc.unfreeze)
        loop.run(source, keeper, sink, observers, stop)
        summary.check_rejects()
        if not stop.is_set():
            summary.check_warming()
        if summary.tally.events and not is_kafka(options.source):
            # Even a run with nothing to report replaces the outputs of an earlier one.
            sink.flush()
            rejects.flush()
    log.info("%s%s", "stopped after " * stop.is_set(), summary.line())


def _check(options: RunOptions) -> None:
    if not options.source:
        raise SettingsError("give a SOURCE: a file, -, kafka://host:port/topic or sim://scenario")
    from_kafka = is_kafka(options.source)
    if from_kafka and options.speed:
        raise SettingsError("--speed paces files and the simulator, not a Kafka topic")
    for name in ("group", "state_topic", "seed_state", "schema_registry"):
        if getattr(options, name) and not from_kafka:
            log.warning("%s is ignored: it is a setting for a Kafka source", name)
    if "://" in (options.dead_letters or ""):
        raise SettingsError("--dead-letters takes a file, or with a Kafka source a topic's name")
    if "://" in options.to and not is_kafka(options.to):
        raise SettingsError("--to takes a file, - or kafka://host:port/topic")
    to_file = None if is_kafka(options.to) else options.to
    if to_file and to_file.lower().endswith((".xlsx", ".xls")):
        raise SettingsError(
            "a workbook can't be written; give --to a .csv file, which opens as one"
        )
    if to_file and format_of(to_file) == "parquet" and (options.state or from_kafka):
        raise SettingsError(
            "a Parquet file can't be continued after a crash; with --state or a Kafka source, "
            "write .jsonl or .csv"
        )
    in_use = [options.source]
    if options.state:
        in_use += [os.path.join(options.state, name) for name in (snapshots.FILE, "lock")]
    for output in filter(None, [to_file, None if from_kafka else options.dead_letters]):
        check_distinct(output, *in_use)
        in_use.append(output)


def _serve(stack: ExitStack, options: RunOptions, telemetry: Telemetry) -> list[loop.Observer]:
    observers: list[loop.Observer] = []
    if options.listen:
        from stream_detector.service.metrics import Metrics, serve

        metrics = Metrics(telemetry, options.name_incidents, seconds(options.incident_linger))
        log.info("metrics at %s/metrics", stack.enter_context(serve(metrics, options.listen)).url)
        observers.append(metrics)
    if options.ui:
        from stream_detector.service.live import LiveView

        view = stack.enter_context(closing(LiveView(options.ui_listen)))
        log.info("live view at %s", view.url)
        observers.append(view)
    return observers


def _from_kafka(
    stack: ExitStack, options: RunOptions, given: Mapping[str, Any], telemetry: Telemetry
) -> _Parts:
    from stream_detector.service.kafka_run import open_kafka

    file_sink = None
    if not is_kafka(options.to):  # committed results are never written again, so none may go
        output = Output(options.to, append=True)
        file_sink = stack.enter_context(closing(FileSink(output, Records(options.emit))))
    source, keeper, sink = stack.enter_context(open_kafka(options, given, telemetry, file_sink))
    summary = Summary(keeps_state=True, resumed=True)
    rejects = RejectReporter(lambda batch: f"partition {batch.partition}, offset")
    return _Parts(source, keeper, sink, summary, rejects)


def _from_one_partition(
    stack: ExitStack, options: RunOptions, given: Mapping[str, Any], telemetry: Telemetry
) -> _Parts:
    folder = None
    if options.state:
        stack.enter_context(snapshots.locked(options.state))
        read = stack.enter_context(closing(Input(options.source)))
        folder = FolderKeeper(options, given, read, telemetry)
        options = folder.options
    keeper = folder or MemoryKeeper(as_given(Settings(), given))
    start = (folder.roles, folder.position) if folder else ()
    opened = stack.enter_context(closing(open_source(options.source, options, *start)))

    open_output = folder.output if folder else Output
    records = Records(options.emit, counted=keeper.detectors[0].stats().events)
    sink = stack.enter_context(closing(_open_sink(options, records, open_output)))
    dead_letters = None
    if options.dead_letters and options.dead_letters != "none":
        dead_letters = stack.enter_context(closing(open_output(options.dead_letters)))

    summary = Summary(bool(folder), bool(folder and folder.roles), options.emit == "all")
    source: Source = opened
    if folder:
        folder.sink = sink
        source = Relay(source, folder.watch)
    settings = keeper.detectors[0].settings
    source = Relay(source, partial(_once_compiled, settings, bool(options.listen), telemetry))
    if options.speed:
        source = Paced(source, options.speed)
    rejects = RejectReporter(lambda _: getattr(opened, "position_name", "row"), dead_letters)
    return _Parts(Relay(source, summary.guard), keeper, sink, summary, rejects)


def _once_compiled(
    settings: Settings, listening: bool, telemetry: Telemetry, batches: Batches
) -> Batches:
    """Ready means compiled: for the first batch, or for any if a probe may ask before one comes."""
    for batch in batches:
        if not telemetry.ready and (batch is not None or listening):
            Detector.compile(settings, batch.values.shape[1] if batch else None)
            telemetry.ready = True
        yield batch


def _open_sink(options: RunOptions, records: Records, open_output: Callable[[str], Output]) -> Sink:
    if is_kafka(options.to):
        from stream_detector.service.kafka_run import open_kafka_sink

        return open_kafka_sink(options, records)
    return FileSink(open_output(options.to), records)
