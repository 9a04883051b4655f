"""Settings turned into the numbers that the loop reads."""

import math
import zoneinfo
from datetime import datetime
from statistics import NormalDist
from typing import Any

import msgspec
import numpy as np

from stream_detector.errors import SettingsError
from stream_detector.model import layout
from stream_detector.model.layout import Array, Record
from stream_detector.settings import CLUSTER_METHODS, METHODS, Settings, seconds, unknown_name

RULES = ("false-alarm-rate", "sigma", "cluster-sigma", "percentile", "epsilon")
SCALINGS = ("standard", "minmax", "none")
DIRECTIONS = {"up": 1.0, "down": -1.0, "both": 0.0}


def method_code(settings: Settings) -> int:
    """METHODS is in the order of the codes, with `density`, a river model, last."""
    return METHODS.index(settings.method) if settings.method in METHODS else layout.FOREIGN


def cluster_count(settings: Settings) -> int:
    if settings.method in ("auto", *CLUSTER_METHODS):
        return settings.clusters or len(settings.centroids) or 8
    return 1


def first_events(settings: Settings) -> int:
    """How many events seed a model. `auto` can mend a poor start, so it keeps fewer."""
    wanted = 32 if settings.method in CLUSTER_METHODS else 16
    return min(max(wanted, cluster_count(settings)), max(settings.warmup * 2 // 3, 8))


def shape(settings: Settings) -> dict[str, Any]:
    """The settings that give the state its form or its meaning."""
    return {
        "method": settings.method,
        "clusters": cluster_count(settings),
        "warmup": first_events(settings),
        "day_of_week": settings.day_of_week,
        "scaling": settings.scaling,
    }


def key_patterns(settings: Settings) -> tuple[str, ...]:
    """In the order of `make_rules`."""
    return (*(one.keys for one in settings.overrides), *(one.keys for one in settings.maintenance))


def make_plan(settings: Settings) -> Array:
    plans = np.zeros(1, layout.PLAN)
    plan = plans[0]
    _set_limits(plan, settings)
    plan.method, plan.rule = method_code(settings), RULES.index(settings.threshold)
    plan.scaling = SCALINGS.index(settings.scaling)
    plan.clusters, plan.first_events = cluster_count(settings), first_events(settings)
    plan.memory_seconds = seconds(settings.memory_time) if settings.memory_time else 0
    plan.band_spreads = -NormalDist().inv_cdf(max(settings.false_alarm_rate / 2, 1e-300))
    plan.fade = 1 - 1 / settings.memory
    plan.filtered = bool(settings.direction or settings.min_deviation)
    for name in set(layout.PLAN.names or ()) & set(settings.__struct_fields__):
        if name not in ("method", "scaling", "clusters"):
            plan[name] = getattr(settings, name)
    return plans


def _set_limits(limits: Record, settings: Settings) -> None:
    rate = settings.false_alarm_rate
    if settings.threshold == "percentile":
        rate = 1 - settings.percentile / 100
    elif settings.threshold == "sigma" and settings.method == "auto":  # it has no one distance
        rate = max(0.5 * math.erfc(settings.sigmas / math.sqrt(2)), 1e-300)
    limits.anomaly_score = -math.log10(rate)
    limits.incident_score = -math.log10(settings.false_incident_rate)
    limits.sigmas, limits.log_epsilon = settings.sigmas, math.log(settings.epsilon)


def make_rules(settings: Settings) -> Array:
    """Overrides, then windows: the order of the bits in a key's `rules`."""
    rules = np.zeros(len(settings.overrides) + len(settings.maintenance), layout.RULE)
    for rule, override in zip(rules, settings.overrides, strict=False):
        changes = msgspec.structs.asdict(override)
        changes = {name: value for name, value in changes.items() if name != "keys" and value}
        _set_limits(rule, msgspec.structs.replace(settings, **changes))
    for rule, window in zip(rules[len(settings.overrides) :], settings.maintenance, strict=True):
        rule.start = _local_nanoseconds(window.start, settings.timezone)
        rule.length = max(_local_nanoseconds(window.end, settings.timezone) - rule.start, 1)
        rule.every = min(seconds(window.every), 2**32) * 10**9 if window.every else 0
        rule.alert, rule.learn = window.alert, window.learn
    return rules


def _local_nanoseconds(moment: datetime, timezone: str) -> int:
    if moment.tzinfo:
        moment = moment.astimezone(zoneinfo.ZoneInfo(timezone))
    moment = min(max(moment.replace(tzinfo=None), datetime(1970, 1, 1)), datetime(2262, 1, 1))
    return int(np.datetime64(moment, "ns").astype(np.int64))


def make_filters(settings: Settings, features: tuple[str, ...]) -> Array:
    for name in {*settings.direction, *settings.min_deviation} - {"*", *features}:
        raise SettingsError(unknown_name("feature", name, features))
    filters = np.zeros(len(features), layout.FILTER)
    for one, name in zip(filters, features, strict=True):
        direction = settings.direction.get(name, settings.direction.get("*", "both"))
        one.direction = DIRECTIONS[direction]
        one.min_deviation = settings.min_deviation.get(name, settings.min_deviation.get("*", 0))
    return filters


def make_starts(settings: Settings, d: int) -> Array:
    if not settings.centroids:
        return np.zeros((0, d))
    count = cluster_count(settings)
    if len(settings.centroids) != count or any(len(one) != d for one in settings.centroids):
        raise SettingsError(f"centroids must be {count} lists of {d} numbers, one for each feature")
    return np.array(settings.centroids)
