"""`stream-detector evaluate`"""

import contextlib
import gc
from collections.abc import Iterator
from typing import Annotated

import msgspec
from typer import Option

from stream_detector.cli import workbench
from stream_detector.cli.options import configurable
from stream_detector.events.roles import FieldOptions
from stream_detector.settings import Settings, parse


class SharedSettings(Settings, frozen=True, kw_only=True):
    """Gives the command every setting's flag. They are checked together with each method."""

    def __post_init__(self) -> None:
        pass


@configurable
def command(
    file: workbench.File,
    label: Annotated[str, Option(metavar="F", help="Field that says which events are anomalous.")],
    fields: FieldOptions,
    settings: SharedSettings,
    method: Annotated[
        list[str] | None, Option(metavar="M,N", help="One method, or several side by side.")
    ] = None,
    positive: workbench.Positive = None,
    as_json: workbench.Json = False,
) -> None:
    """Replay a labelled file and measure what was found."""
    methods = dict.fromkeys(name.strip() for text in method or () for name in text.split(","))
    shared = msgspec.structs.asdict(settings)
    rivals = [parse(Settings, shared | {"method": name}) for name in methods or [settings.method]]

    with _kept_from_the_collector():
        from stream_detector.analysis.evaluation import evaluate
        from stream_detector.analysis.history import read_history
        from stream_detector.analysis.labels import read_truth
        from stream_detector.analysis.replay import replay

    history = read_history(file, fields, label)
    truth = read_truth(history, positive or ())
    results = [evaluate(history, truth, replay(history, each)) for each in rivals]
    if as_json:
        # The first method's figures are at the top, so one method and several read alike.
        workbench.print_json(msgspec.structs.asdict(results[0]) | {"methods": results})
    else:
        workbench.print_evaluations([(result.method, result) for result in results])


@contextlib.contextmanager
def _kept_from_the_collector() -> Iterator[None]:
    """Walking numba's and scikit-learn's objects again and again costs as much as a replay."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
