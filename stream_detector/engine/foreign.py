"""river's models as the method: one for each key, scored here and judged by the compiled loop.

They live in memory only. After a restart a key keeps its scaling, thresholds and incident, and is
reported as warming while a new model learns, which it does even if learning is frozen.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stream_detector.errors import SettingsError
from stream_detector.model import layout
from stream_detector.model.guard import FAR_SCORE
from stream_detector.model.layout import Array
from stream_detector.model.machine.fields import Records
from stream_detector.model.state import State
from stream_detector.model.views.moments import CLIP
from stream_detector.settings import RIVER_PREFIX, Settings, unknown_name

Event = dict[str, float]

CELLS = 100  # about so many micro-clusters cover a round cloud, whatever its dimension
LEAST_RADIUS = 0.15  # in spreads
NEIGHBOURHOOD = 0.03  # of the weight
CUBE_SPREADS = 32.0  # the side of the unit cube; in a tighter one, outliers share leaves with tails
RESTART_WARMUPS = 4
MOST_REGROWN = 1000  # events; the longest window among river's defaults
LEAST_HEADROOM = 1e-12  # below the ceiling of a bounded score


class RiverModel:
    """A river detector whose score has no ceiling. It is not asked until it has seen `needs`."""

    def __init__(self, model: Any, needs: int = 0) -> None:
        self.model, self.needs, self.events = model, needs, 0
        self.regrown_at = 0  # after a restart it learns so many events even if frozen
        self.supervised = getattr(model, "_supervised", False)

    def arguments(self, event: Event) -> tuple[Any, ...]:
        """A supervised model takes the last feature as its target."""
        if not self.supervised:
            return (event,)
        others = dict(event)
        return others, others.popitem()[1]

    def score(self, event: Event) -> float:
        return self.model.score_one(*self.arguments(event))

    def learn(self, event: Event) -> None:
        self.model.learn_one(*self.arguments(event))
        self.events += 1


class Bounded(RiverModel):
    """Its scores crowd below 1, where no tail could tell the rare from the impossible."""

    def score(self, event: Event) -> float:
        return -math.log(max(1 - super().score(event), LEAST_HEADROOM))


class Predictive(RiverModel):
    """The error itself: river's score stops at 1 for ordinary events, and learns as it scores."""

    def score(self, event: Event) -> float:
        others, target = self.arguments(event)
        return abs(self.model.predictive_model.predict_one(others) - target)


class Density(RiverModel):
    """The mean distance to the nearest micro-clusters of DBSTREAM that hold a share of the weight.

    A clump of outliers is too light to vouch for itself.
    """

    def score(self, event: Event) -> float:
        point, fade = tuple(event.values()), 2**-self.model.fading_factor
        around = sorted(
            (math.dist(point, c.center.values()), c.weight * fade ** (self.events - c.last_update))
            for c in self.model.micro_clusters.values()
        )
        wanted = left = NEIGHBOURHOOD * sum(weight for _, weight in around)
        total = 0.0
        for distance, weight in around:
            total += distance * min(weight, left)
            left -= weight
            if left <= 0:
                break
        return total / wanted if wanted else math.nan


def _density(settings: Settings, d: int, spread: float) -> RiverModel:
    from river import cluster

    radius = max(1.5 * math.sqrt(d) * CELLS ** (-1 / d), LEAST_RADIUS)
    defaults = {
        "clustering_threshold": radius * spread,
        "fading_factor": math.log2(math.e) / settings.memory,  # river fades in powers of 2
        "cleanup_interval": 200,
    }
    return Density(cluster.DBSTREAM(**defaults | settings.river), CELLS)


def _detector(settings: Settings, name: str) -> RiverModel:
    from river import anomaly

    kinds = {
        title: kind
        for title, kind in vars(anomaly).items()
        if hasattr(kind, "score_one") and not hasattr(kind, "classify")
    }
    if name not in kinds:
        raise SettingsError(unknown_name("river anomaly detector", name, kinds))
    seeded = {"seed": settings.seed} if "seed" in inspect.signature(kinds[name]).parameters else {}
    model = kinds[name](**seeded | settings.river)
    match name:
        case "HalfSpaceTrees":
            return Bounded(model, model.window_size)
        case "GaussianScorer":
            return Bounded(model, model.grace_period)
        case "PredictiveAnomalyDetection":
            return Predictive(model, model.warmup_period)
    return RiverModel(model)


def model_maker(settings: Settings, d: int) -> Callable[[float], RiverModel]:
    """A function from the scaled features' spread to a new model. Tries one, as a check."""
    name = settings.method.removeprefix(RIVER_PREFIX)

    def make(spread: float) -> RiverModel:
        if settings.method == "density":
            return _density(settings, d, spread)
        return _detector(settings, name)

    try:
        trial = make(1.0)
        for value in (0.25, 0.5):  # river checks few arguments before it uses them
            trial.learn({"x": value, "y": value})
        trial.score({"x": 0.5, "y": 0.5})
    except SettingsError:
        raise
    except (TypeError, ValueError, AttributeError, ArithmeticError, LookupError) as error:
        raise SettingsError(f"bad `river` arguments for {name}: {error}") from None
    if trial.supervised and d > 1 and not isinstance(trial, Predictive):
        raise SettingsError(f"river's {name} judges one feature; choose it with `features`")
    return make


class ForeignModels:
    def __init__(self, settings: Settings, features: tuple[str, ...]) -> None:
        self._features = features
        self.configure(settings)
        self._models: dict[int, RiverModel] = {}  # by slot
        # Half-space trees split the unit cube, and see nothing outside it.
        self._unit_cube = settings.method.endswith("HalfSpaceTrees")

    def configure(self, settings: Settings) -> None:
        """New arguments apply to the models that are made from now on."""
        self._make = model_maker(settings, len(self._features))

    def forget(self, slot: int) -> None:
        self._models.pop(slot, None)

    def run(
        self, state: State, values: Array, texts: Array, events: Array, bands: Array, learn: bool
    ) -> tuple[Array, Array]:
        """As `State.run`, one event at a time."""
        reasons, incidents = [state.context.reasons[:0]], [state.context.incidents[:0]]
        plan = state.context.plan[0]
        for row in range(len(events)):
            one = slice(row, row + 1)
            slot = state.find(events["hash"][row])
            model = self._models.get(slot)
            grown = model is not None and model.events >= model.needs
            guarded = grown and state.tables.keys["ready"][slot]
            taken = values[one] if guarded else _tamed(state.features(slot), values[one])
            event = self._scaled(state, slot, taken[0])
            score = model.score(event) if model and grown and event else math.nan
            events["distance"][row] = min(score, layout.LARGEST_VALUE)  # its square must be finite
            learnt = state.features(slot)["count"].sum()
            logs = state.run(taken, texts[one], events[one], bands[one], learn)
            for log, lines in zip((reasons, incidents), logs, strict=True):
                if len(lines):
                    lines["row"] = row
                    log.append(lines)
            if events["admitted"][row]:
                self.forget(int(events["slot"][row]))
            elif learn and event:
                # It learns what the guard let through. Frozen or not, a lost model must regrow.
                trusted = state.features(slot)["count"].sum() > learnt
                regrowing = not (model and grown) or model.events < model.regrown_at
                if trusted or (plan.frozen and regrowing and events["score"][row] < FAR_SCORE):
                    (model or self._start(state, slot)).learn(event)
        return (
            np.concatenate(reasons, dtype=layout.REASON),
            np.concatenate(incidents, dtype=layout.INCIDENT),
        )

    def _start(self, state: State, slot: int) -> RiverModel:
        learnt = state.features(slot)
        spreads = learnt["spread"] * learnt["metric"]
        self._models[slot] = model = self._make(math.sqrt(np.mean(spreads**2)))
        # A new key's first scores only shape its thresholds. After a restart they would be judged,
        # and by the thresholds of a grown model.
        warmup = int(state.context.plan[0].warmup)
        restarted = state.tables.keys["ready"][slot]
        model.needs = max(model.needs, RESTART_WARMUPS * warmup if restarted else warmup // 4)
        if restarted:
            model.regrown_at = min(int(state.tables.keys["learnt"][slot]), MOST_REGROWN)
        return model

    def _scaled(self, state: State, slot: int, values: Array) -> Event | None:
        """The event as a model takes it, if the key's scaling is known and a value is present.

        A missing value stands at its mean.
        """
        present = np.abs(values) <= layout.LARGEST_VALUE
        if slot == layout.POPULATION or not state.tables.keys["seeded"][slot] or not present.any():
            return None
        learnt, scaling = state.features(slot), state.context.plan[0].scaling
        scaled = np.where(present & learnt["judged"], values, learnt["average"])
        if scaling == layout.MINMAX:
            scaled = (scaled - learnt["origin"] - learnt["low"]) * learnt["metric"]
        elif scaling == layout.STANDARD:
            scaled = (scaled - learnt["average"]) * learnt["metric"]
            scaled = 0.5 + scaled / CUBE_SPREADS if self._unit_cube else scaled
        return dict(zip(self._features, scaled.tolist(), strict=True))


def _tamed(learnt: Records, values: Array) -> Array:
    """Far values pulled in: until a key is judged, no guard keeps a glitch out of its model."""
    known = learnt["judged"] & (learnt["variance"] > 0) & (np.abs(values) <= layout.LARGEST_VALUE)
    mean, reach = learnt["average"], CLIP * learnt["spread"]
    return np.where(known, np.clip(values, mean - reach, mean + reach), values)
