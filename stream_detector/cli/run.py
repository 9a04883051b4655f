"""`stream-detector run`."""

import logging
from typing import Annotated, Any

from stream_detector.cli.options import configurable
from stream_detector.service.options import RunOptions
from stream_detector.service.stopping import stop_on_signals
from stream_detector.settings import Settings


@configurable
def command(options: RunOptions, given: Annotated[dict[str, Any], Settings]) -> None:
    """Find the anomalies in a file, a pipe or a Kafka topic.

    Results go to standard output or to SINK, and everything else to standard error. Each option
    can also be set in the --config file, or as STREAM_DETECTOR_NAME in the environment.
    """
    if options.quiet:
        logging.getLogger("stream_detector").setLevel(logging.WARNING)
    with stop_on_signals() as stop:
        from stream_detector.service.wiring import run

        run(options, given, stop)
