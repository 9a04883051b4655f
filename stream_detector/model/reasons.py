"""Why an event is strange: each feature's expected value, the width of its band, and its share.

A view's `explain` fills the EXPECTED, WIDTH and SHARE rows. The band of a feature is its expected
value plus or minus its width times the view's threshold distance.
"""

import math

from stream_detector.model.compiling import kernel
from stream_detector.model.layout import EXPECTED, SCALE, SHARE, TOP_FEATURES, WIDTH, Array, Record

LEAST_SHARE = 0.01


@kernel
def explain_spread(event: Array, features: Array, work: Array) -> None:
    """Each feature against its own Gaussian: where every explanation starts."""
    for j in range(len(event)):
        work[EXPECTED, j], work[WIDTH, j] = features[j].average, 1 / features[j].scale
        work[SHARE, j] = 0.0


@kernel
def share_by_width(event: Array, work: Array) -> None:
    for j in range(len(event)):
        if work[SCALE, j] > 0:
            work[SHARE, j] = ((event[j] - work[EXPECTED, j]) / work[WIDTH, j]) ** 2


@kernel
def mute(event: Array, filters: Array, work: Array) -> float:
    """Take away the shares of deviations that the user has ruled out; return the part left."""
    total = kept = 0.0
    for j in range(len(event)):
        total += work[SHARE, j]
        deviation = event[j] - work[EXPECTED, j]
        if deviation * filters[j].direction < 0 or abs(deviation) < filters[j].min_deviation:
            work[SHARE, j] = 0.0
        kept += work[SHARE, j]
    return kept / total if total > 0 else 1.0


@kernel
def note(event: Array, work: Array, first: int, end: int, reach: float, reason: Record) -> None:
    """Write the largest shares among columns `first` to `end` into `reason`, and use them up."""
    total = 0.0
    for j in range(first, end):
        total += work[SHARE, j]
    for rank in range(TOP_FEATURES):
        top = first
        for j in range(first, end):
            top = j if work[SHARE, j] > work[SHARE, top] else top
        if not work[SHARE, top] > LEAST_SHARE * total:
            reason.feature[rank] = -1
            continue
        reason.feature[rank], reason.share[rank] = top, work[SHARE, top] / total
        reason.actual[rank] = event[top] if top < len(event) else math.nan
        reason.expected[rank] = work[EXPECTED, top]
        reason.width[rank] = reach * work[WIDTH, top]
        work[SHARE, top] = 0.0
