"""Thresholds picked by replay.

A flag is more than a cut through the scores: rules, overrides and minimum deviations play a part.
So no setting is judged from the scores of another; each one that is tried gets its own replay.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_detector.analysis import evaluation
from stream_detector.analysis.evaluation import Evaluation, evaluate
from stream_detector.analysis.history import History
from stream_detector.analysis.labels import Truth
from stream_detector.analysis.replay import Replay, replay
from stream_detector.errors import InputError
from stream_detector.settings import Settings

HALVINGS = 3  # of the gaps on either side of the best setting


def rounded(value: float) -> float:
    """To the three digits that go in the config, so that what is replayed is what is written."""
    return float(f"{value:.3g}")


@dataclass(frozen=True, slots=True)
class Knob:
    """The setting of a threshold rule, along an axis of strictness on which steps are alike."""

    setting: str
    value: Callable[[float], float]  # of a strictness
    ladder: tuple[float, ...] = ()  # strictnesses to try; the first and last are the limits


_SIGMAS = Knob("sigmas", rounded, (0.25, 1, 2, 3, 4.5, 7, 12, 30, 100))
KNOBS = {
    "false-alarm-rate": Knob(
        "false_alarm_rate", lambda s: rounded(10**-s), (0.302, 1, 2, 3, 4.5, 7, 12, 30, 300)
    ),
    "sigma": _SIGMAS,
    "cluster-sigma": _SIGMAS,
    "percentile": Knob(
        "percentile", lambda s: round(100 - rounded(10 ** (2 - s)), 9), (0.302, 1, 1.5, 2, 3, 4, 6)
    ),
    "epsilon": Knob("epsilon", lambda s: rounded(10 ** -min(max(s, -300), 300))),
}


class ThresholdTuning(msgspec.Struct, frozen=True, kw_only=True):
    setting: str
    value: float
    previous: float
    split: int  # the first row of the later part
    earlier: Evaluation  # tuned, on the part that it was picked on
    later: Evaluation  # tuned, on the part that played no role in the choice
    later_before: Evaluation
    trials: list[tuple[float, float]]  # (value, F1 on the earlier part)


def tune_threshold(
    history: History, truth: Truth, settings: Settings, share: float | None = None
) -> ThresholdTuning:
    """The threshold of best F1 on the first `share` of the events, measured on the rest."""
    knob, before = KNOBS[settings.threshold], replay(history, settings)
    split = _split(truth, before, share)
    earlier, later = slice(split), slice(split, None)
    f1_by_value: dict[float, float] = {}

    def f1(value: float) -> float:
        if value not in f1_by_value:
            run = replay(history, replace(settings, **{knob.setting: value}), split)
            judged = evaluation.judged_events(truth, run, earlier)
            scores = evaluation.flag_scores(truth.anomalous[judged], run.anomaly[judged])
            f1_by_value[value] = scores[2] or 0.0
        return f1_by_value[value]

    def best_of(tried: list[float]) -> int:
        # Of equals take the middle one, which leaves the most room on both sides.
        scores = np.array([f1(knob.value(strictness)) for strictness in tried])
        equals = np.flatnonzero(scores == scores.max())
        return equals[(len(equals) - 1) // 2]

    tried = _first_guesses(knob, truth, before, earlier)
    for _ in range(HALVINGS):
        best = best_of(tried)
        near = tried[max(best - 1, 0) : best + 2]
        tried = sorted({*tried, *((tried[best] + other) / 2 for other in near)})
    previous = getattr(settings, knob.setting)
    value = max(knob.value(tried[best_of(tried)]), previous, key=f1)
    after = replay(history, replace(settings, **{knob.setting: value}))
    return ThresholdTuning(
        setting=knob.setting,
        value=value,
        previous=previous,
        split=int(history.rows[split]),
        earlier=evaluate(history, truth, after, earlier),
        later=evaluate(history, truth, after, later),
        later_before=evaluate(history, truth, before, later),
        trials=sorted(f1_by_value.items()),
    )


def remeasured(
    tuning: ThresholdTuning, history: History, truth: Truth, settings: Settings
) -> ThresholdTuning:
    """The tuned figures under `settings`, once these have been changed in some other way too."""
    run, split = replay(history, settings), int(history.rows.searchsorted(tuning.split))
    earlier, later = (evaluate(history, truth, run, p) for p in (slice(split), slice(split, None)))
    return replace(tuning, earlier=earlier, later=later)


def _split(truth: Truth, run: Replay, share: float | None) -> int:
    """The middle, moved as far as it takes to leave a quarter of the anomalies on each side."""
    judged = evaluation.judged_events(truth, run)
    anomalies = judged[truth.anomalous[judged]]
    if len(anomalies) < 2:
        raise InputError(
            f"tuning by F1 needs two anomalies after the warm-up, and the labels mark "
            f"{len(anomalies)}; without --label, tune meets a budget of incidents"
        )
    if share is None:
        quarter = math.ceil(len(anomalies) / 4)
        return int(np.clip(len(run.score) // 2, anomalies[quarter - 1] + 1, anomalies[-quarter]))
    split = int(share * len(run.score))
    if not anomalies[0] < split <= anomalies[-1]:
        raise InputError(f"--split {share:g} leaves one of the two parts without an anomaly")
    return split


def _first_guesses(knob: Knob, truth: Truth, run: Replay, part: slice) -> list[float]:
    """The ladder, and the best cut through one replay's scores where these are strictnesses."""
    if knob.setting not in ("false_alarm_rate", "epsilon"):
        return list(knob.ladder)
    judged = evaluation.judged_events(truth, run, part)
    strangeness = run.score if knob.ladder else -run.log_density / math.log(10)
    strangeness = np.nan_to_num(strangeness[judged]).clip(-300, 300)
    ladder = knob.ladder or np.quantile(strangeness, [0.1, 0.5, 0.8, 0.95, 0.99, 0.999, 1]).tolist()
    precision, recall, cuts = evaluation.precision_recall(truth.anomalous[judged], strangeness).T
    cut = cuts[np.argmax(precision * recall / (precision + recall))]
    between = (cut + strangeness[strangeness < cut].max(initial=ladder[0])) / 2
    return sorted({*ladder, float(np.clip(between, ladder[0], ladder[-1]))})
