"""`direction` and `min_deviation`: the part of a distance that the user has not ruled out."""

import math

from stream_detector.model import baseline
from stream_detector.model.layout import Array, Model
from stream_detector.model.machine.compiling import kernel
from stream_detector.model.machine.fields import Records
from stream_detector.model.views import gaussian

FAR_SHARE = 25.0  # five spreads, squared


@kernel
def mute(filters: Array, notes: Records) -> float:
    """Take away the shares of deviations that the user has ruled out; return the part left."""
    total = kept = 0.0
    for j in range(len(filters)):
        note = notes[j]
        total += note.share
        deviation = note.value - note.expected
        if deviation * filters[j].direction < 0 or abs(deviation) < filters[j].min_deviation:
            note.share = 0.0
        kept += note.share
    return kept / total if total > 0 else 1.0


@kernel
def left_of_relations(model: Model) -> float:
    """A far feature that is ruled out counts as missing, or it would make others look wrong."""
    features, notes, d = model.features, model.notes, len(model.features)
    whole = rest = gaussian.mahalanobis_squared(baseline.factor_for(model)[0], notes)
    while True:
        top = 0
        for j in range(d):
            top = j if notes[j].share > notes[top].share else top
        far = notes[top].share > FAR_SHARE
        left = mute(model.filters, notes)
        if not far or notes[top].share > 0:
            break
        notes[top].scale = notes[top].deviation = 0.0
        moments = model.covariance[gaussian.MATRIX]
        gaussian.factorise(features, moments, notes, model.key.weight, model.factor)
        rest = gaussian.mahalanobis_squared(model.factor, notes)
        gaussian.explain_relation(model.factor, notes)
    for j in range(d):
        if features[j].judged and not math.isnan(notes[j].value):
            notes[j].scale = features[j].scale
            notes[j].deviation = notes[j].value - features[j].average
    return left * rest / whole if whole > 0 else 1.0
