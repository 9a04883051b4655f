"""river's models as the method: one for each key, scored here and judged by the compiled loop.

They live in memory only. After a restart a key keeps its scaling, thresholds and incident, and is
reported as warming while a new model learns.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_detector.errors import SettingsError
from stream_detector.model import layout
from stream_detector.model.guard import EVERYTHING
from stream_detector.model.layout import Array
from stream_detector.model.state import State
from stream_detector.settings import RIVER_PREFIX, Settings, unknown_name

Event = dict[str, float]


class Density:
    """The distance to the nearest well-filled micro-cluster of DBSTREAM."""

    def __init__(self, d: int, memory: int, **arguments: Any) -> None:
        from river import cluster

        defaults = {
            "clustering_threshold": 0.18 * math.sqrt(d) * d**0.5,
            "fading_factor": 1 / memory,
            "cleanup_interval": 200,
        }
        self._model = cluster.DBSTREAM(**defaults | arguments)

    def score_one(self, event: Event) -> float:
        clusters = self._model.micro_clusters.values()
        least = 0.1 * sum(c.weight for c in clusters) / max(len(clusters), 1)
        point = list(event.values())
        return min(
            (math.dist(point, list(c.center.values())) for c in clusters if c.weight >= least),
            default=0.0,
        )

    def learn_one(self, event: Event) -> None:
        self._model.learn_one(event)


def model_maker(settings: Settings, d: int) -> Callable[[], Any]:
    """Checks the name and the arguments by making one model."""
    import inspect

    from river import anomaly

    def make() -> Any:
        if settings.method == "density":
            return Density(d, settings.memory, **settings.river)
        kind = kinds[name]
        seeded = {"seed": settings.seed} if "seed" in inspect.signature(kind).parameters else {}
        return kind(**seeded | settings.river)

    name = settings.method.removeprefix(RIVER_PREFIX)
    kinds = {
        title: kind
        for title, kind in vars(anomaly).items()
        if hasattr(kind, "score_one") and not hasattr(kind, "classify")
    }
    if settings.method != "density" and name not in kinds:
        raise SettingsError(unknown_name("river anomaly detector", name, kinds))
    try:
        supervised = getattr(make(), "_supervised", False)
    except (TypeError, ValueError) as error:
        raise SettingsError(f"bad `river` arguments for {name}: {error}") from None
    if supervised and d > 1 and name != "PredictiveAnomalyDetection":
        raise SettingsError(f"river's {name} judges one feature; choose it with `features`")
    return make


@dataclass(slots=True)
class Kept:
    model: Any
    events: int = 0


class ForeignModels:
    def __init__(self, settings: Settings, features: tuple[str, ...]) -> None:
        self._make = model_maker(settings, len(features))
        self._features = features
        self._kept: dict[int, Kept] = {}
        # Half-space trees split the unit cube, and see nothing outside it.
        self._unit_cube = settings.method.endswith("HalfSpaceTrees") and settings.scaling != "none"

    def forget(self, slot: int) -> None:
        self._kept.pop(slot, None)

    def run(
        self, state: State, values: Array, texts: Array, events: Array, bands: Array, learn: bool
    ) -> tuple[Array, Array]:
        """As `State.run`, one event at a time."""
        reasons, incidents = [state.context.reasons[:0]], [state.context.incidents[:0]]
        warmup = state.context.plan[0].warmup
        for row in range(len(events)):
            one = slice(row, row + 1)
            slot = state.find(events["hash"][row])
            kept = self._kept.get(slot)
            arguments = self._arguments(state, slot, values[row], kept) if kept else None
            if kept and arguments:
                events["distance"][row] = (
                    kept.model.score_one(*arguments) if kept.events >= warmup // 4 else math.nan
                )
            else:
                events["distance"][row] = math.nan
            for log, lines in zip(
                (reasons, incidents),
                state.run(values[one], texts[one], events[one], bands[one], learn),
                strict=True,
            ):
                if len(lines):
                    lines["row"] = row
                    log.append(lines)
            if not learn:
                continue
            if events["admitted"][row] or not kept:
                self._kept[events["slot"][row]] = Kept(self._make())
            elif arguments and (
                kept.events < warmup or state.context.verdict[0].allowed == EVERYTHING
            ):
                kept.model.learn_one(*arguments)
                kept.events += 1
        return np.concatenate(reasons, dtype=layout.REASON), np.concatenate(
            incidents, dtype=layout.INCIDENT
        )

    def _arguments(
        self, state: State, slot: int, values: Array, kept: Kept
    ) -> tuple[Any, ...] | None:
        """The scaled event as the model takes it; a missing value stands at its mean."""
        if not state.tables.keys[slot].seeded:
            return None
        learnt, scaling = state.tables.features[slot], state.context.plan[0].scaling
        scaled = np.where(np.abs(values) <= layout.LARGEST_VALUE, values, learnt["average"])
        if scaling == layout.MINMAX:
            scaled = (scaled - learnt["origin"] - learnt["low"]) * learnt["metric"]
        elif scaling == layout.STANDARD:
            scaled = (scaled - learnt["average"]) * learnt["metric"]
            scaled = 0.5 + scaled / 8 if self._unit_cube else scaled
        event = dict(zip(self._features, scaled.tolist(), strict=True))
        if getattr(kept.model, "_supervised", False):
            return event, event.pop(self._features[-1])
        return (event,)
