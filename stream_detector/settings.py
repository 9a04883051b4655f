"""Every detector setting, declared once for Python, TOML, the command line and the environment."""

import difflib
import math
import zoneinfo
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from stream_detector.errors import SettingsError

METHODS = (
    "auto",
    "kmeans",
    "minibatch-kmeans",
    "gaussian",
    "multivariate-gaussian",
    "mixture",
    "pca",
    "density",
)
DENSITY_METHODS = ("gaussian", "multivariate-gaussian", "mixture")
CLUSTER_METHODS = ("kmeans", "minibatch-kmeans", "mixture")
RIVER_PREFIX = "river:"

SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
Duration = Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,5}[smhdw]$")]
Rate = Annotated[float, Meta(gt=0, le=0.5)]
Positive = Annotated[float, Meta(gt=0, le=1e300)]
StructT = TypeVar("StructT", bound=msgspec.Struct)


def about(text: str) -> Meta:
    return Meta(description=text)


class Override(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Other thresholds for some keys. The first matching override applies."""

    keys: Annotated[str, about("Shell-style key pattern, such as `pump-*`.")]
    false_alarm_rate: Rate | None = None
    false_incident_rate: Rate | None = None
    sigmas: Positive | None = None
    epsilon: Positive | None = None


class Window(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A maintenance window in event time. Times without a zone are in `timezone`."""

    start: datetime
    end: datetime
    keys: Annotated[str, about("Shell-style key pattern.")] = "*"
    every: Annotated[Duration | None, about("Repeat at this interval, such as `1w`.")] = None
    alert: Annotated[bool, about("Open incidents during the window.")] = False
    learn: Annotated[bool, about("Learn during the window.")] = False


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a `Detector` is told. Build one with `parse(Settings, values)`, which checks it."""

    method: Annotated[
        str, about(f"One of {', '.join(METHODS)}, or river:NAME for a river anomaly detector.")
    ] = "auto"
    threshold: Annotated[
        Literal["false-alarm-rate", "sigma", "cluster-sigma", "percentile", "epsilon"],
        about("The rule that turns a distance into an anomaly."),
    ] = "false-alarm-rate"
    false_alarm_rate: Annotated[Rate, about("Share of normal events to flag.")] = 0.001
    false_incident_rate: Annotated[
        Rate, about("Share of normal events that may open an incident. Use 3e-10 for a fleet.")
    ] = 2e-5
    sigmas: Annotated[Positive, about("The k of mean + k sigma, for the sigma rules.")] = 3.0
    percentile: Annotated[
        float, Meta(ge=50, lt=100), about("Flag distances above this running percentile.")
    ] = 99.0
    epsilon: Annotated[Positive, about("Flag densities below this, for the epsilon rule.")] = 1e-6
    direction: Annotated[
        dict[str, Literal["up", "down", "both"]],
        about("Per feature, which deviations count. `*` stands for every feature."),
    ] = {}
    min_deviation: Annotated[
        dict[str, Annotated[float, Meta(ge=0)]],
        about("Per feature, the smallest deviation that counts, in the feature's own unit."),
    ] = {}
    stuck: Annotated[bool, about("Open an incident when a lively feature freezes.")] = True
    silent: Annotated[bool, about("Open an incident when a regular key stops reporting.")] = True

    warmup: Annotated[
        int, Meta(ge=8, le=1_000_000), about("Events of a key before its own model judges it.")
    ] = 50
    memory: Annotated[
        int, Meta(ge=50, le=10**12), about("Events of a key over which old ones fade.")
    ] = 5000
    memory_time: Annotated[
        Duration | None,
        about("Fade by event time instead, such as `14d`."),
    ] = None
    accept_after: Annotated[
        int, Meta(ge=10, le=10**12), about("Events after which a lasting shift is the new normal.")
    ] = 1000
    frozen: Annotated[bool, about("Score only: keys that have warmed up learn nothing.")] = False
    timezone: Annotated[
        str, about("Zone of the daily profile and of times that name none, such as Europe/Berlin.")
    ] = "UTC"
    day_of_week: Annotated[bool, about("Keep a separate daily profile for each weekday.")] = False
    max_keys: Annotated[
        int, Meta(ge=1, le=100_000_000), about("Keys to keep; past it, the least active go.")
    ] = 1_000_000
    seed: Annotated[int, Meta(ge=0, le=2**31 - 1), about("Seed of the k-means++ choices.")] = 0

    clusters: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None,
        about("Centroids per key. By default 8."),
    ] = None
    centroids: Annotated[
        list[list[Annotated[float, Meta(ge=-1e30, le=1e30)]]],
        about("Starting centroids for every key, as `cluster` writes them."),
    ] = []
    minibatch_size: Annotated[
        int, Meta(ge=1, le=1_000_000), about("Events of a key per step of minibatch-kmeans.")
    ] = 32
    p: Annotated[float, Meta(ge=1), about("Order of the KMeans methods' Minkowski distance.")] = 2.0
    scaling: Annotated[
        Literal["standard", "minmax", "none"],
        about("How the KMeans methods, pca and river models scale features."),
    ] = "standard"
    variance_kept: Annotated[
        float, Meta(gt=0, le=1), about("Share of the variance in pca's subspace.")
    ] = 0.95
    river: Annotated[dict[str, Any], about("Arguments of the river model.")] = {}

    overrides: Annotated[list[Override], about("Other thresholds by key pattern.")] = []
    maintenance: Annotated[list[Window], about("Quiet times by key pattern.")] = []

    def __post_init__(self) -> None:
        if self.method not in METHODS and not self.method.startswith(RIVER_PREFIX):
            raise SettingsError(unknown_name("method", self.method, METHODS))
        fitting = {"epsilon": DENSITY_METHODS, "cluster-sigma": CLUSTER_METHODS}.get(self.threshold)
        if fitting and self.method not in fitting:
            raise SettingsError(
                f"threshold {self.threshold!r} needs one of the methods {', '.join(fitting)}"
            )
        try:
            zone = zoneinfo.ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            zones = zoneinfo.available_timezones()
            raise SettingsError(unknown_name("timezone", self.timezone, zones)) from None
        for window in self.maintenance:
            start, end = (t.replace(tzinfo=t.tzinfo or zone) for t in (window.start, window.end))
            if end <= start:
                raise SettingsError(f"the maintenance window from {window.start} ends before that")
        if len(self.overrides) + len(self.maintenance) > 50:
            raise SettingsError("overrides and maintenance windows are limited to 50 in all")


def seconds(duration: str) -> int:
    """
    >>> seconds("2h")
    7200
    """
    return int(duration[:-1]) * SECONDS_PER_UNIT[duration[-1]]


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """
    >>> unknown_name("setting", "warmpu", ["warmup", "memory"])
    "unknown setting 'warmpu'; did you mean 'warmup'?"
    """
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.4)
    return f"unknown {what} {name!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else "")


def parse(kind: type[StructT], values: Mapping[str, Any]) -> StructT:
    """Check `values` against a settings class. Numbers and switches may come as text."""
    for name in values:
        if name not in kind.__struct_fields__:
            raise SettingsError(unknown_name("setting", name, kind.__struct_fields__))
    try:
        return msgspec.convert(msgspec.to_builtins(values, enc_hook=_plain), kind, strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(f"bad setting: {error}".replace("`$.", "`")) from None


def amended(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    return parse(Settings, msgspec.structs.asdict(settings) | dict(changes))


def as_stored(settings: Settings) -> dict[str, Any]:
    """For JSON, which has no infinity. `parse` reads it back."""

    def spelt(number: float) -> float | str:
        return "inf" if number == math.inf else number

    least = {feature: spelt(number) for feature, number in settings.min_deviation.items()}
    return msgspec.to_builtins(settings) | {"p": spelt(settings.p), "min_deviation": least}


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise SettingsError(f"a setting can't be a {type(value).__name__}")
    return value.tolist()
