"""Why an event is strange: each feature's expected value, its normal band and its share.

A view explains itself by noting `expected`, `width` and `share`. A band is the expected value plus
or minus the width times a `reach`, the distance at which the view flags.
"""

import math

from stream_detector.model.layout import TOP_FEATURES, Array, Index, Record, Switch
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import Records

LEAST_SHARE = 0.01
EXPECTED, LOW, HIGH = range(3)  # rows of a band


@kernel
def explain_spread(features: Records, notes: Records) -> None:
    """Each feature against its own Gaussian: where every explanation starts."""
    for j in range(len(features)):
        note = notes[j]
        note.expected, note.width, note.share = features[j].average, features[j].spread, 0.0


@kernel
def share_by_width(notes: Records, d: int) -> None:
    for j in range(d):
        if notes[j].scale > 0:
            notes[j].share = ((notes[j].value - notes[j].expected) / notes[j].width) ** 2


@hot
def _low_end(feature: Record, expected: float, half: float) -> float:
    """An amount or a count that has never been negative isn't expected to be."""
    never_negative = feature.origin + feature.low >= -1e-6 * abs(feature.origin) and expected >= 0
    return max(expected - half, 0.0) if never_negative else expected - half


@kernel
def draw_band(features: Records, notes: Records, reach: float, band: Array) -> None:
    """Fill `band` (3, d)."""
    for j in range(len(features)):
        if features[j].judged:
            expected, half = notes[j].expected, reach * notes[j].width
            band[EXPECTED, j], band[HIGH, j] = expected, expected + half
            band[LOW, j] = _low_end(features[j], expected, half)


@kernel
def write(
    features: Records,
    notes: Records,
    first: Index,
    end: int,
    reach: float,
    tight: Switch,
    reason: Record,
) -> int:
    """Put the largest shares among notes `first` to `end` into `reason`; return the top feature.

    Features that are only strange together would each lie inside the band that it has alone, so
    with `tight` a band stops short of the value.
    """
    total = 0.0
    for j in range(first, end):
        total += notes[j].share
    for rank in range(TOP_FEATURES):
        top = first
        for j in range(first, end):
            top = j if notes[j].share > notes[top].share else top
        note = notes[top]
        reason.feature[rank] = top if note.share > LEAST_SHARE * total else -1
        reason.share[rank], note.share = note.share / total if total else 0.0, 0.0
        if top < len(features):
            half = reach * note.width
            if tight and not math.isnan(note.value):
                half = min(half, max(0.9 * abs(note.value - note.expected), note.width))
            reason.actual[rank], reason.expected[rank] = note.value, note.expected
            reason.low[rank] = _low_end(features[top], note.expected, half)
            reason.high[rank] = note.expected + half
    return reason.feature[0]
