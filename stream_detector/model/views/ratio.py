"""The ratio view: how many times its key's usual size a skewed amount is.

On the scale of its logarithm a payment's tail is nearly straight, so it can be followed far out.
The population's model also goes by the key's own usual size, which a few events are enough to tell.
"""

import math

from stream_detector.model.layout import POPULATION, Array, Index, Record, Tables
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import Records

LEAST_SPREAD, MOST_SPREAD = 0.3, 10.0  # of an amount, in units of its mean
LEAST_EVENTS = 3


@hot
def _is_amount(feature: Record) -> bool:
    skewed = LEAST_SPREAD * feature.average < feature.spread < MOST_SPREAD * feature.average
    return skewed and feature.origin + feature.low > -feature.spread


@hot
def _log_spread(feature: Record) -> float:
    """The spread of an amount's logarithm, if it is log-normal."""
    return math.sqrt(math.log1p((feature.spread / feature.average) ** 2))


@hot
def note_usual(features: Records, notes: Records, tables: Tables, slot: Index) -> None:
    """Note this slot's mean of each of `features` that is an amount, and NaN for the others."""
    own = Records(tables.features[slot], len(features))
    for j in range(len(features)):
        notes[j].usual = math.nan
        if slot != POPULATION and _is_amount(features[j]):
            notes[j].usual = _mean_so_far(tables.keys[slot], own[j], tables.centroids[slot, j])


@kernel
def _mean_so_far(key: Record, feature: Record, first_values: Array) -> float:
    if key.seeded:
        return feature.average if feature.count >= LEAST_EVENTS else math.nan
    total, count = 0.0, 0
    for i in range(key.learnt):
        if not math.isnan(first_values[i]):
            total, count = total + first_values[i], count + 1
    return total / count if count >= LEAST_EVENTS else math.nan


@hot
def _spreads_above(feature: Record, note: Record) -> float:
    if note.scale > 0 and note.value > 0 and note.usual > 0:
        spread = _log_spread(feature)
        return math.log(note.value / note.usual) / spread + 0.5 * spread
    return -math.inf


@kernel
def excess(features: Records, notes: Records) -> float:
    """The most spreads by which an amount's logarithm passes its mean, or NaN."""
    most = -math.inf
    for j in range(len(features)):
        most = max(most, _spreads_above(features[j], notes[j]))
    return most if most > -math.inf else math.nan


@kernel
def explain_ratio(features: Records, notes: Records, limit: float) -> None:
    """A width reaches as far as the amount whose excess is `limit`."""
    for j in range(len(features)):
        note = notes[j]
        note.share = max(_spreads_above(features[j], note), 0.0) ** 2
        if note.usual > 0:
            spread = _log_spread(features[j])
            times = math.exp(spread * (limit - 0.5 * spread))
            note.expected, note.width = note.usual, note.usual * max(times - 1, LEAST_SPREAD)
