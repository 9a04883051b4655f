"""The incident threshold that keeps a whole feed within so many incidents a day."""

import math
from collections import Counter
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from stream_detector.analysis.history import History
from stream_detector.analysis.replay import replay
from stream_detector.analysis.tuning import rounded
from stream_detector.errors import InputError
from stream_detector.settings import Settings

STRICTEST_RATE = 1e-300


class BudgetTuning(msgspec.Struct, frozen=True, kw_only=True):
    setting: str = "false_incident_rate"
    value: float
    previous: float
    budget: float
    days: float
    measured: bool  # false where the input is too short for even one incident of the budget
    incidents_per_day: float
    incidents_per_day_before: float
    trials: list[tuple[float, int]]  # (value, incidents)


def tune_budget(history: History, settings: Settings, budget: float) -> BudgetTuning:
    """The most sensitive `false_incident_rate` that opens at most `budget` incidents a day."""
    days = history.days()
    if days is None:
        raise InputError(
            f"a budget per day needs event times that move, and {history.name} has none; "
            "name their field with --time, or tune by F1 with --label"
        )
    kinds: dict[float, Counter[str]] = {}

    def incidents(rate: float) -> int:
        if rate not in kinds:
            run = replay(history, replace(settings, false_incident_rate=rate))
            kinds[rate] = Counter(span.opening.kind for span in run.incidents)
        return kinds[rate].total()

    # An incident takes more than an anomaly does, so the anomalies' rate is the loosest.
    loosest, allowed = settings.false_alarm_rate, budget * days
    if allowed < 1:
        # Demanding no incident at all would only mute whatever real fault the input holds.
        value = max(min(rounded(allowed / len(history)), loosest), STRICTEST_RATE)
    elif (found := _loosest_rate(loosest, lambda rate: incidents(rate) <= allowed)) is not None:
        value = found
    else:
        left = ", ".join(f"{count:,} {kind}" for kind, count in kinds[STRICTEST_RATE].most_common())
        raise InputError(
            f"no threshold meets {budget:g} incidents a day: the strictest still opens "
            f"{incidents(STRICTEST_RATE) / days:.3g} a day ({left}); raise --budget, "
            "or see --no-stuck, --no-silent and --min-deviation"
        )
    return BudgetTuning(
        value=value,
        previous=settings.false_incident_rate,
        budget=budget,
        days=days,
        measured=allowed >= 1,
        incidents_per_day=incidents(value) / days,
        incidents_per_day_before=incidents(settings.false_incident_rate) / days,
        trials=sorted((rate, counts.total()) for rate, counts in kinds.items()),
    )


def _loosest_rate(rate: float, meets: Callable[[float], bool]) -> float | None:
    """Square the rate until it meets the budget, then close in on the last that did not."""
    too_loose = rate
    while not meets(rate):
        if rate <= STRICTEST_RATE:
            return None
        too_loose, rate = rate, max(rounded(rate**2), STRICTEST_RATE)
    while math.log(rate) / math.log(too_loose) > 1.02:
        middle = rounded(math.sqrt(rate) * math.sqrt(too_loose))
        too_loose, rate = (too_loose, middle) if meets(middle) else (middle, rate)
    return rate
