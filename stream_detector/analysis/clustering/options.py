"""How to cluster. `stream-detector cluster --help` describes each option."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from stream_detector.settings import Positive

Count = Annotated[int, Meta(ge=1, le=1_000_000)]


class ClusterOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    method: Literal["kmeans", "dbscan"] = "kmeans"
    k: Annotated[int, Meta(ge=1, le=256)] | None = None
    init: Literal["k-means++", "random"] = "k-means++"
    starts: Count = 10
    tolerance: Annotated[float, Meta(ge=0, le=1e300)] = 1e-4
    max_iterations: Count = 300
    min_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.03
    scaling: Literal["standard", "minmax", "none"] = "standard"
    sigmas: Positive = 3.0
    percentile: Annotated[float, Meta(ge=50, lt=100)] | None = None
    radius: Positive | None = None
    neighbours: Count = 5
    seed: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0
