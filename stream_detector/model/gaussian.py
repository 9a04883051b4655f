"""A running covariance matrix, and the Mahalanobis distance under it.

Features are related within blocks of consecutive columns, so cost grows with d times the block's
width. A matrix is (d, width): row j holds feature j's entries for its own block.
"""

import math

import numpy as np

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.fields import Records, across
from stream_detector.model.lanes import WIDTH, how_many, start_of, total, where
from stream_detector.model.layout import LARGEST_VALUE, Array
from stream_detector.model.memory import clear

MOMENTS, FACTOR = range(2)  # layers of Tables.covariance
LEAST_RIDGE = 1e-4  # keeps collinear features apart by a hundredth of their spread
RELATED = 2.0  # times by which the other features must narrow a feature's spread
STRAIN_STEP = 0.25
STRAIN_CLIP = 6.0
ECHO = 3.0


@hot
def learn_covariance(moments: Array, notes: Records, rate: float) -> None:
    """Only the entries below the diagonal are used: the features have their own variance."""
    d, width = moments.shape
    start = 0
    while start < d:
        end = min(start + width, d)
        for at in across(notes, end - start):
            note = notes[at + start]
            kept = where(abs(note.value) <= LARGEST_VALUE, 1 - rate, 1.0)
            weighted = rate * note.deviation
            for j in range(np.uint64(start + start_of(at)), np.uint64(end)):
                if not math.isnan(notes[j].value):
                    moments[j][at] = kept * (moments[j][at] + weighted * notes[j].deviation)
        start = end


@kernel
def factorise(moments: Array, notes: Records, weight: float, factor: Array) -> float:
    """Fill `factor` with the inverse Cholesky factor, transposed; return half the log determinant.

    Features whose noted scale is 0 are left out, which gives the marginal of the others. The fewer
    events there are for each feature, the more the correlations are shrunk.
    """
    d, width = moments.shape
    ridge = LEAST_RIDGE + (min(d, width) / weight) ** 2
    log_volume, inverses = 0.0, 1.0
    clear(factor)
    for start in range(0, d, width):
        block = factor[start:]
        for own in range(min(width, d - start)):
            scale, products = notes[start + own].scale, moments[start + own]
            if scale == 0:
                continue
            for at in across(notes, own):
                loadings = 0.0
                for k in range(own):
                    loadings += block[k][at] * products[k]
                block[own][at] = loadings  # this row is free until now, and is cleared below
            explained = 0.0
            for at in across(notes, own):
                explained += total(at, block[own][at] * block[own][at])
            variance = 1 / (scale * scale)
            inverse = 1 / math.sqrt(max(variance * (1 + ridge) - explained, variance * ridge))
            for at in across(notes, own):
                loadings, block[own][at] = block[own][at], 0.0
                for k in range(own):
                    block[k, own] -= inverse * total(at, loadings * block[k][at])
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
                whitened += factor[j][at] * notes[j].deviation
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
