"""A running covariance matrix, and the Mahalanobis distance under it.

Features are related within blocks of consecutive columns, so cost grows with d times the block's
width. A matrix is (d, width): row j holds feature j's entries for its own block. The covariances
lie below each block's diagonal, and the rest holds the transposed inverse of its Cholesky factor.

The diagonal is the features' own variance. Every update keeps the whole positive semi-definite:
factoring one that is slightly off squares the error at each feature, and soon overflows.
"""

import math

import numpy as np

from stream_detector.model.layout import Array
from stream_detector.model.machine.compiling import hot, kernel
from stream_detector.model.machine.fields import Records, across
from stream_detector.model.machine.lanes import (
    WIDTH,
    Lanes,
    Span,
    before,
    how_many,
    start_of,
    total,
    where,
)
from stream_detector.model.views.moments import spread_of

MATRIX = 0  # the first layer of Tables.covariance
LEAST_RIDGE = 1e-4  # keeps collinear features apart by a hundredth of their spread
RELATED = 2.0  # times by which the other features must narrow a feature's spread
STRAIN_STEP = 0.25
STRAIN_CLIP = 6.0
ECHO = 3.0


@hot
def learn_covariance(moments: Array, notes: Records, rate: float) -> None:
    """Follows `learn_moments`, if every feature has learnt the event at this rate."""
    d, width = moments.shape
    start = 0
    while start < d:
        end = min(start + width, d)
        for at in across(notes, end - start):
            weighted = rate * notes[at + start].deviation
            for j in range(np.uint64(start + start_of(at)), np.uint64(end)):
                old = moments[j][at]
                new = (1 - rate) * (old + weighted * notes[j].deviation)
                moments[j][at] = where(before(at, np.int64(j) - start), new, old)
        start = end


@kernel
def learn_unevenly(
    features: Records, moments: Array, notes: Records, guess_rate: float, pull: float
) -> None:
    """As `learn_covariance`, with each feature at its noted rate, which is 0 for a missing one.

    That alone would wear its relations away. So with a `guess_rate`, after `guess_missing`, its
    guess is learnt, and its row is scaled back to its unchanged variance.
    """
    d, width = moments.shape
    for j in range(d):
        note, variance = notes[j], features[j].variance
        note.kept, note.step = math.sqrt(1 - note.rate), math.sqrt(note.rate) * note.deviation
        if guess_rate > 0 and note.rate == 0 and features[j].judged and variance > 0:
            note.step = math.sqrt(guess_rate) * pull * note.guess
            added = note.step**2 + guess_rate * max(variance - note.explained, 0.0)
            note.kept = math.sqrt(variance / (variance + added))
        for own in range(j % width):
            other = notes[j - j % width + own]
            moments[j, own] = note.kept * other.kept * (moments[j, own] + note.step * other.step)


@kernel
def guess_missing(moments: Array, factor: Array, notes: Records) -> None:
    """Note the deviation that the others foretell of each feature that `factor` leaves out.

    Also notes how much of its variance they explain.
    """
    mahalanobis_squared(factor, notes)
    d, width = moments.shape
    for j in range(d):
        if notes[j].scale > 0:
            continue
        start, guess, explained = j - j % width, 0.0, 0.0
        for later in range(min(width, d - start)):
            loading = 0.0
            for i in range(start, start + later + 1):
                loading += factor[i, later] * moments[max(i, j), min(i, j) - start]
            guess += loading * notes[start + later].whitened
            explained += loading * loading
        notes[j].deviation, notes[j].guess, notes[j].explained = guess, guess, explained


@hot
def _factor_in(row: Array, at: Span, own: int | np.integer) -> Lanes:
    """The factor's part of a row: before its diagonal lie covariances."""
    return where(before(at, own), 0.0, row[at])


@kernel
def factorise(
    features: Records, moments: Array, notes: Records, weight: float, factor: Array
) -> float:
    """Write the factor into `factor`, which may be `moments`; return half the log determinant.

    Features whose noted scale is 0 are left out, which gives the marginal of the others. The fewer
    events there are for each feature, the more the correlations are shrunk. Spoils `whitened`.
    """
    d, width = moments.shape
    ridge = LEAST_RIDGE + (min(d, width) / weight) ** 2
    log_volume, inverses = 0.0, 1.0
    for start in range(0, d, width):
        block = factor[start:]
        for own in range(min(width, d - start)):
            products = moments[start + own]
            for k in range(own + 1):
                block[k, own] = 0.0
            if notes[start + own].scale == 0:
                continue
            # Not from the scale, which is older than the covariances.
            variance, explained = spread_of(features[start + own]) ** 2, 0.0
            for at in across(notes, own):
                loadings = 0.0
                for k in range(own):
                    loadings += _factor_in(block[k], at, k) * products[k]
                notes[at].whitened = loadings
                explained += total(at, loadings * loadings)
            inverse = 1 / math.sqrt(max(variance * (1 + ridge) - explained, variance * ridge))
            for k in range(own):
                entry = 0.0
                for at in across(notes, own):
                    entry += total(at, notes[at].whitened * _factor_in(block[k], at, k))
                block[k, own] = -inverse * entry
            block[own, own] = inverse
            inverses *= inverse
            if not 1e-200 < inverses < 1e200:  # one log for many features, short of overflow
                log_volume, inverses = log_volume - math.log(inverses), 1.0
    return log_volume - math.log(inverses)


@hot
def mahalanobis_squared(factor: Array, notes: Records) -> float:
    """Also notes each feature's whitened residual."""
    d, width = factor.shape
    squared, start = 0.0, 0
    while start < d:
        end = min(start + width, d)
        for at in across(notes, end - start):
            whitened, last = 0.0, min(start + start_of(at) + WIDTH, end)
            for j in range(np.uint64(start), np.uint64(last)):
                whitened += _factor_in(factor[j], at, np.int64(j) - start) * notes[j].deviation
            notes[at + start].whitened = whitened
            squared += total(at, whitened * whitened)
        start = end
    return squared


@hot
def note_related(factor: Array, notes: Records) -> bool:
    """Note which features the earlier ones foretell well; return whether there is any."""
    found, own = False, 0
    for j in range(len(factor)):
        notes[j].related = related = factor[j, np.uint64(own)] > RELATED * notes[j].scale
        found |= related
        own = own + 1 if own + 1 < factor.shape[1] else 0
    return found


@hot
def relation_squared(features: Records, factor: Array, notes: Records) -> float:
    """The mean square of the smoothed residuals of the related features, or NaN.

    It shows a small error that lasts. Follows `mahalanobis_squared`, and notes each strain.
    """
    note_related(factor, notes)
    squared, agreement, count = 0.0, 0.0, 0
    for at in across(features):
        feature, note = features[at], notes[at]
        counts = note.related & (note.scale > 0)
        residual = min(max(note.whitened, -STRAIN_CLIP), STRAIN_CLIP)
        strain = where(counts, feature.strain + STRAIN_STEP * (residual - feature.strain), 0.0)
        note.strain = strain
        squared += total(at, strain * strain)
        agreement += total(at, strain * residual)
        count += how_many(at, counts)
    # An event that doesn't bear the residuals out is only the echo of a fault.
    borne_out = min(squared, max(ECHO * agreement, 0.0))
    return borne_out * (2 - STRAIN_STEP) / (STRAIN_STEP * count) if count else math.nan


@kernel
def explain_relation(factor: Array, notes: Records) -> None:
    """What each feature should be, given all the others. Follows `mahalanobis_squared`."""
    d, width = factor.shape
    for j in range(d):
        note, own = notes[j], j % width
        gradient = precision = 0.0
        for later in range(j, min(d, j - own + width)):
            loading = factor[j, later - j + own]
            gradient += loading * notes[later].whitened
            precision += loading * loading
        if precision > 0:
            note.expected = note.value - gradient / precision
            note.width, note.share = 1 / math.sqrt(precision), gradient * gradient / precision
