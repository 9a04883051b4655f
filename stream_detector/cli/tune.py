"""`stream-detector tune`"""

from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec.structs import replace
from typer import Context, Option

from stream_detector.cli import workbench
from stream_detector.cli.options import configurable
from stream_detector.cli.workbench import cell, print_table, say
from stream_detector.errors import SettingsError
from stream_detector.events.roles import FieldOptions
from stream_detector.settings import Settings

if TYPE_CHECKING:
    from stream_detector.analysis.budget import BudgetTuning
    from stream_detector.analysis.tuning import ThresholdTuning

DEFAULT_BUDGET = 5.0


@configurable
def command(
    context: Context,
    file: workbench.File,
    fields: FieldOptions,
    settings: Settings,
    label: workbench.Label = None,
    positive: workbench.Positive = None,
    split: Annotated[
        float | None,
        Option(metavar="SHARE", help="Pick on this first share of the events. [default: near 0.5]"),
    ] = None,
    budget: Annotated[
        float | None,
        Option(
            metavar="N", help="Incidents a day for the whole feed. [default: 5, without --label]"
        ),
    ] = None,
    output: workbench.ConfigOutput = None,
    as_json: workbench.Json = False,
) -> None:
    """Pick thresholds by replay, and write a config for run.

    With --label, the threshold of best F1 is picked on an earlier part of the file and reported on
    the later part. With --budget or without labels, incidents are held to a number a day.
    """
    if budget is not None and not 0 < budget < 1e12:
        raise SettingsError("--budget is a number of incidents a day, above 0")
    if split is not None and not (label and 0 < split < 1):
        raise SettingsError("--split is a share between 0 and 1, and needs --label")
    written = workbench.open_output(context, output)

    from stream_detector.analysis.budget import tune_budget
    from stream_detector.analysis.configs import changed, field_config
    from stream_detector.analysis.history import read_history
    from stream_detector.analysis.labels import read_truth
    from stream_detector.analysis.tuning import remeasured, tune_threshold

    history = read_history(file, fields, label)
    threshold = incidents = None
    tuned = {}
    if label:
        truth = read_truth(history, positive or ())
        threshold = tune_threshold(history, truth, settings, split)
        tuned[threshold.setting] = threshold.value
    if budget or not label:
        incidents = tune_budget(history, replace(settings, **tuned), budget or DEFAULT_BUDGET)
        tuned[incidents.setting] = incidents.value
        if threshold:
            threshold = remeasured(threshold, history, truth, replace(settings, **tuned))
    config = field_config(history, fields) | changed(settings) | tuned
    if written:
        written.write(msgspec.toml.encode(config))
    if as_json:
        workbench.print_json({"threshold": threshold, "budget": incidents, "config": config})
        return
    if threshold:
        _show_threshold(threshold)
    if incidents:
        _show_budget(incidents)
    if output:
        say(f"Wrote {output}; give it to run, evaluate or report with --config.")
    else:
        say("# The config, which -o FILE.toml would write:")
        say(*msgspec.toml.encode(config).decode().splitlines())


def _show_threshold(tuning: "ThresholdTuning") -> None:
    say(
        f"{tuning.setting} = {tuning.value:.10g} (was {tuning.previous:.10g}): the best F1 of "
        f"{len(tuning.trials)} replays of the rows before {tuning.split:,}.",
        "",
    )
    workbench.print_evaluations(
        [
            ("earlier, tuned", tuning.earlier),
            ("later, tuned", tuning.later),
            ("later, before", tuning.later_before),
        ]
    )


def _show_budget(tuning: "BudgetTuning") -> None:
    how = f"the most sensitive that met it in {len(tuning.trials)} replays"
    if not tuning.measured:
        how = "calculated from the rate of events, since the file is too short for one incident"
    say(
        f"{tuning.setting} = {tuning.value:g} (was {tuning.previous:g}) "
        f"for {tuning.budget:g} incidents a day: {how}.",
        "",
    )
    print_table(
        [tuning.setting, f"incidents in {cell(tuning.days)} days", "a day", ""],
        (
            [f"{rate:g}", count, count / tuning.days, "chosen" * (rate == tuning.value)]
            for rate, count in tuning.trials
        ),
    )
