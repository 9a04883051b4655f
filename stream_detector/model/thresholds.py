"""From a distance to a score: -log10 of the chance that a normal event lies farther out.

A tail follows the `size` of a view, the log of its squared distance. Its knee is the running 90th
percentile. Beyond the knee the chance falls tenfold over each of three stretches, whose lengths are
learnt; the last goes on for ever. That is exact for a Pareto tail and bends to fit a lighter one.
"""

import math

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import Record

LN10 = math.log(10)
BEYOND_KNEE = 0.1
STRETCHES = 3
PRIOR_SLOPE = 0.5
PRIOR_EVENTS = 4.0  # how much a stretch borrows from the one before it
LEAST_SLOPE = 0.05
LONGEST_MEMORY = 1e5  # slower steps would vanish in single precision


@kernel
def start_tail(tail: Record) -> None:
    tail.knee = tail.bar = 1.0
    for stretch in range(STRETCHES):
        tail.slope[stretch] = PRIOR_SLOPE


@hot
def tail_score(tail: Record, size: float) -> float:
    decades = (size - tail.knee) / (tail.slope[0] * LN10)
    if decades <= 0:
        return 1 / (1 - decades + 0.5 * decades * decades)
    return _far_score(tail, size)


@kernel
def _far_score(tail: Record, size: float) -> float:
    excess, score = size - tail.knee, 1.0
    for stretch in range(STRETCHES):
        length = tail.slope[stretch] * LN10
        if excess < length or stretch == STRETCHES - 1:
            score += excess / length
            break
        excess, score = excess - length, score + 1
    # A slope fitted to few events is uncertain, and allowing for that makes the tail heavier.
    known = _known(tail)
    return 1 + known * math.log10(1 + (score - 1) * LN10 / known)


@kernel
def size_at(tail: Record, score: float) -> float:
    """The inverse of `tail_score`."""
    if score <= 1:
        return tail.knee - (math.sqrt(2 / score - 1) - 1) * tail.slope[0] * LN10
    known = _known(tail)
    decades, size = known * (10 ** ((score - 1) / known) - 1) / LN10, float(tail.knee)
    for stretch in range(STRETCHES):
        part = decades if stretch == STRETCHES - 1 else min(decades, 1.0)
        size, decades = size + part * tail.slope[stretch] * LN10, decades - part
    return size


@hot
def _known(tail: Record) -> float:
    return 2 * PRIOR_EVENTS + tail.endings[0]


@hot
def learn_tail(tail: Record, size: float, weight: float) -> None:
    """`weight` is the model's, so that the tail forgets at least as fast as the model does."""
    tail.count = min(tail.count + 1, weight, LONGEST_MEMORY)
    # Twice the rate of an average, as the early sizes came from a poorer model.
    rate = 2 / (tail.count + 10)
    if size > tail.knee:
        _learn_stretches(tail, size - tail.knee, rate / BEYOND_KNEE)
        tail.knee += rate * tail.slope[0] * (1 / BEYOND_KNEE - 1)
    else:
        tail.knee -= rate * tail.slope[0]


@kernel
def _learn_stretches(tail: Record, excess: float, rate: float) -> None:
    """Survival analysis: a slope is the length travelled in a stretch per event that ends there."""
    fade, slope = max(1 - 0.5 * rate, 0.5), PRIOR_SLOPE
    for stretch in range(STRETCHES):
        length = tail.slope[stretch] * LN10
        tail.exposure[stretch] = fade * tail.exposure[stretch] + min(max(excess, 0.0), length)
        tail.endings[stretch] = fade * tail.endings[stretch] + (0 < excess <= length)
        slope = (tail.exposure[stretch] + PRIOR_EVENTS * slope) / (
            tail.endings[stretch] + PRIOR_EVENTS
        )
        tail.slope[stretch] = slope = max(slope, LEAST_SLOPE)
        excess -= length
