"""A running covariance matrix, and the Mahalanobis distance under it.

Features are related within blocks of consecutive columns, so cost grows with d times the block's
width. A matrix is (d, width): row j holds feature j's entries for its own block, up to itself.
"""

import math

import numpy as np

from stream_detector.model.compiling import hot, kernel
from stream_detector.model.layout import DEVIATION, EXPECTED, SHARE, WHITENED, WIDTH, Array
from stream_detector.model.moments import present

MOMENTS, FACTOR = range(2)  # layers of Tables.covariance
LEAST_RIDGE = 1e-4  # keeps collinear features apart by a hundredth of their spread


@hot
def learn_covariance(event: Array, moments: Array, work: Array, rate: float) -> None:
    """The entries below the diagonal; the diagonal is the features' own variance."""
    d, width = moments.shape
    start = 0
    for j in range(d):
        start = j if j - start == width else start
        if present(event[j]):
            weighted = rate * work[DEVIATION, j]
            for i in range(j - start):
                at = np.uint64(start + i)
                learnt = (1 - rate) * (moments[j, i] + weighted * work[DEVIATION, at])
                moments[j, i] = learnt if present(event[at]) else moments[j, i]


@kernel
def factorise(moments: Array, scales: Array, weight: float, factor: Array) -> float:
    """Fill `factor` with the inverse Cholesky factor; return half the log determinant.

    Features whose scale is 0 are left out, which gives the marginal of the others. The fewer events
    there are for each feature, the more the correlations are shrunk.
    """
    d, width = moments.shape
    ridge = LEAST_RIDGE + (width / weight) ** 2
    log_volume, start = 0.0, 0
    for j in range(d):
        start = j if j - start == width else start
        own = j - start
        for i in range(own + 1):
            factor[j, i] = 0.0
        if scales[j] == 0:
            continue
        variance = 1 / (scales[j] * scales[j])
        unexplained = variance * (1 + ridge)
        for i in range(own):
            earlier = np.uint64(start + i)
            loading = 0.0
            for k in range(i + 1):
                loading += factor[earlier, k] * moments[j, k]
            unexplained -= loading * loading
            for k in range(i + 1):
                factor[j, k] -= loading * factor[earlier, k]
        inverse = 1 / math.sqrt(max(unexplained, variance * ridge))
        factor[j, own] = 1.0
        for i in range(own + 1):
            factor[j, i] *= inverse
        log_volume -= math.log(inverse)
    return log_volume


@hot
def mahalanobis_squared(factor: Array, work: Array) -> float:
    """Also fills the WHITENED row."""
    d, width = factor.shape
    total, start = 0.0, 0
    for j in range(d):
        start = j if j - start == width else start
        whitened = 0.0
        for i in range(j - start + 1):
            whitened += factor[j, i] * work[DEVIATION, np.uint64(start + i)]
        work[WHITENED, j] = whitened
        total += whitened * whitened
    return total


@kernel
def explain_relation(event: Array, factor: Array, work: Array) -> None:
    """What each feature should be, given all the others. Follows `mahalanobis_squared`."""
    d, width = factor.shape
    for j in range(d):
        own = j % width
        gradient = precision = 0.0
        for later in range(j, min(d, j - own + width)):
            gradient += factor[later, own] * work[WHITENED, later]
            precision += factor[later, own] ** 2
        if precision > 0:
            work[EXPECTED, j] = event[j] - gradient / precision
            work[WIDTH, j] = 1 / math.sqrt(precision)
            work[SHARE, j] = gradient * gradient / precision
