"""A running covariance matrix, and the Mahalanobis distance under it.

Features are related within blocks of consecutive columns, so cost grows with d times the block's
width. A matrix is (d, width): row j holds feature j's entries for its own block, up to itself.
"""

import math

import numpy as np

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import Array

MOMENTS, FACTOR = range(2)  # layers of Tables.covariance
LEAST_RIDGE = 1e-4  # keeps collinear features apart by a hundredth of their spread
RELATED = 2.0  # times by which the other features must narrow a feature's spread
STRAIN_STEP = 0.25
STRAIN_CLIP = 6.0
ECHO = 3.0


@hot
def learn_covariance(moments: Array, notes: Array, rate: float, complete: bool) -> None:
    """The entries below the diagonal; the diagonal is the features' own variance."""
    d, width = moments.shape
    own, kept = 0, 1 - rate
    for j in range(d):
        weighted, start = rate * notes[j].deviation, np.uint64(j - own)
        for i in range(own if complete or not math.isnan(notes[j].value) else 0):
            other = notes[start + np.uint64(i)]
            if complete or not math.isnan(other.value):
                moments[j, i] = kept * (moments[j, i] + weighted * other.deviation)
        own = own + 1 if own + 1 < width else 0


@kernel
def factorise(moments: Array, notes: Array, weight: float, factor: Array) -> float:
    """Fill `factor` with the inverse Cholesky factor; return half the log determinant.

    Features whose noted scale is 0 are left out, which gives the marginal of the others. The fewer
    events there are for each feature, the more the correlations are shrunk.
    """
    d, width = moments.shape
    ridge = LEAST_RIDGE + (width / weight) * (width / weight)
    log_volume, own = 0.0, -1
    for j in range(d):
        own = own + 1 if own + 1 < width else 0
        for i in range(own + 1):
            factor[j, i] = 0.0
        if notes[j].scale == 0:
            continue
        variance = 1 / (notes[j].scale * notes[j].scale)
        unexplained = variance * (1 + ridge)
        for i in range(own):
            earlier, loading = np.uint64(j - own + i), 0.0
            for k in range(i + 1):
                loading += factor[earlier, k] * moments[j, k]
            unexplained -= loading * loading
            for k in range(i + 1):
                factor[j, k] -= loading * factor[earlier, k]
        inverse = 1 / math.sqrt(max(unexplained, variance * ridge))
        factor[j, np.uint64(own)] = 1.0
        for i in range(own + 1):
            factor[j, i] *= inverse
        log_volume -= math.log(inverse)
    return log_volume


@hot
def mahalanobis_squared(factor: Array, notes: Array) -> float:
    """Also notes each feature's whitened residual."""
    d, width = factor.shape
    total, own = 0.0, 0
    for j in range(d):
        whitened, start = 0.0, np.uint64(j - own)
        for i in range(own + 1):
            whitened += factor[j, i] * notes[start + np.uint64(i)].deviation
        notes[j].whitened = whitened
        total += whitened * whitened
        own = own + 1 if own + 1 < width else 0
    return total


@hot
def related(factor: Array, j: int, scale: float) -> bool:
    own = j if j < factor.shape[1] else j % factor.shape[1]
    return factor[j, np.uint64(own)] > RELATED * scale > 0


@hot
def relation_squared(features: Array, factor: Array, notes: Array) -> float:
    """The mean square of the smoothed residuals of features that others foretell well, or NaN.

    It shows a small error that lasts. Follows `mahalanobis_squared`, and notes each strain.
    """
    total, agreement, count = 0.0, 0.0, 0
    for j in range(len(features)):
        note, strain = notes[j], 0.0
        if related(factor, j, note.scale):
            residual = min(max(note.whitened, -STRAIN_CLIP), STRAIN_CLIP)
            strain = features[j].strain + STRAIN_STEP * (residual - features[j].strain)
            total += strain * strain
            agreement += strain * residual
            count += 1
        note.strain = strain
    # An event that doesn't bear the residuals out is only the echo of a fault.
    borne_out = min(total, max(ECHO * agreement, 0.0))
    return borne_out * (2 - STRAIN_STEP) / (STRAIN_STEP * count) if count else math.nan


@kernel
def explain_relation(factor: Array, notes: Array) -> None:
    """What each feature should be, given all the others. Follows `mahalanobis_squared`."""
    d, width = factor.shape
    for j in range(d):
        note, own = notes[j], j % width
        gradient = precision = 0.0
        for later in range(j, min(d, j - own + width)):
            gradient += factor[later, own] * notes[later].whitened
            precision += factor[later, own] * factor[later, own]
        if precision > 0:
            note.expected = note.value - gradient / precision
            note.width, note.share = 1 / math.sqrt(precision), gradient * gradient / precision
