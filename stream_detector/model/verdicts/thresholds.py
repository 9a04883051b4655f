"""From a distance to a score: -log10 of the chance that a normal event lies farther out.

A tail follows the `size` of a view, the log of its squared distance. Its knee is the running 90th
percentile. Beyond the knee the chance falls tenfold over a first stretch and again over a second,
whose lengths are learnt, and from there on as over the second. That is exact for a Pareto tail,
and errs on the quiet side for a lighter one.
"""

import math

import numpy as np

from stream_detector.model.layout import Record
from stream_detector.model.machine.compiling import hot, kernel

LN10 = math.log(10)
BEYOND_KNEE = 0.1
PRIOR_EVENTS = 5.0  # what the prior length of a stretch is worth
SECOND_TO_FIRST = 0.9  # before there is evidence
LEAST_TO_PRIOR, LEAST_SECOND_TO_FIRST, MOST_SECOND_TO_FIRST = 0.5, 0.65, 1.1
LEAST_EXPOSURE = 0.15  # of a stretch; ties at its start would otherwise shrink it to nothing
MOST_STRETCHES = 3.0  # an event farther than so many first stretches is no part of the tail
MOST_BORROWED = 200.0
LONGEST_MEMORY = 1e5  # slower steps would vanish in single precision


@kernel
def start_tail(tail: Record, knee: float, prior: float, count: float) -> None:
    """`prior` is the first stretch's length on Gaussian data; `count` the events it is worth."""
    tail.knee, tail.prior, tail.count = knee, prior, count
    tail.first, tail.second = prior, SECOND_TO_FIRST * prior
    tail.endings[0] = BEYOND_KNEE * count
    tail.exposure[0] = BEYOND_KNEE * count * prior / LN10


@hot
def tail_score(tail: Record, size: float) -> float:
    decades = (size - tail.knee) / tail.first
    if decades <= 0:
        return 1 / (1 - decades + 0.5 * decades * decades)
    if decades > 1:
        decades = 1 + (size - tail.knee - tail.first) / tail.second
    # A length fitted to few events is uncertain, and allowing for that makes the tail heavier.
    known = 2 * PRIOR_EVENTS + tail.endings[0] + tail.borrowed
    return 1 + known * math.log10(1 + decades * LN10 / known)


@kernel
def size_at(tail: Record, score: float) -> float:
    """The inverse of `tail_score`, capped so that its exponential is finite."""
    if score <= 1:
        return tail.knee - (math.sqrt(2 / score - 1) - 1) * tail.first
    known = 2 * PRIOR_EVENTS + tail.endings[0] + tail.borrowed
    decades = known * math.expm1((score - 1) * LN10 / known) / LN10
    return min(
        tail.knee + min(decades, 1.0) * tail.first + max(decades - 1, 0.0) * tail.second, 200
    )


@hot
def learn_tail(
    tail: Record, size: float, memory: float, key: Record, fleet: Record, pooled: bool, whole: bool
) -> None:
    """With `pooled`, the tail also teaches, and borrows from, that of the whole `fleet`."""
    excess = size - tail.knee
    # Discrete values stand far apart by nature.
    farthest = (2 * MOST_STRETCHES if key.discrete else MOST_STRETCHES) * tail.first
    if excess > farthest and tail.count > 10 and not whole:
        return
    tail.count = min(tail.count + 1, memory, LONGEST_MEMORY)
    # Twice the rate of an average, as the early sizes came from a poorer model.
    rate = 2 / (tail.count + 10)
    step = rate * tail.first * (1 / LN10)
    tail.knee -= step
    if excess > 0:
        tail.knee += step / BEYOND_KNEE
        _learn_excess(tail, excess, rate / BEYOND_KNEE, key.discrete, fleet, pooled)


@kernel
def _learn_excess(
    tail: Record, excess: float, rate: float, discrete: bool, fleet: Record, pooled: bool
) -> None:
    _learn_stretches(tail, excess, rate)
    if not discrete:  # or a steady share of outliers would lengthen it until it held them
        tail.second = min(tail.second, MOST_SECOND_TO_FIRST * tail.first)
    if pooled:
        if fleet.first == 0:
            start_tail(fleet, 0.0, np.float64(tail.prior), 0.0)
        _learn_stretches(fleet, excess, 1e-3)
        tail.borrowed = min(fleet.endings[0], MOST_BORROWED)
        share = tail.borrowed / (tail.borrowed + tail.endings[0] + 1)
        tail.first += share * (fleet.first - tail.first)
        tail.second += share * (fleet.second - tail.second)


@kernel
def _learn_stretches(tail: Record, excess: float, rate: float) -> None:
    """Survival analysis: the way travelled in a stretch for each event that ends there.

    An event that passes through a stretch counts the same however far it goes.
    """
    fade = max(1 - 0.5 * rate, 0.5)
    for stretch in range(2):
        length = tail.second if stretch else tail.first
        travelled = min(max(excess, LEAST_EXPOSURE * length), length) if excess > 0 else 0.0
        tail.exposure[stretch] = fade * tail.exposure[stretch] + travelled
        tail.endings[stretch] = fade * tail.endings[stretch] + (0 < excess <= length)
        excess -= length
    first = (LN10 * tail.exposure[0] + PRIOR_EVENTS * tail.prior) / (tail.endings[0] + PRIOR_EVENTS)
    tail.first = first = max(first, LEAST_TO_PRIOR * tail.prior)
    second = LN10 * tail.exposure[1] + PRIOR_EVENTS * SECOND_TO_FIRST * first
    second /= tail.endings[1] + PRIOR_EVENTS
    least = max(LEAST_SECOND_TO_FIRST * first, SECOND_TO_FIRST * LEAST_TO_PRIOR * tail.prior)
    tail.second = max(second, least)
