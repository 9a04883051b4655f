"""Principal components of the running covariance, within the same blocks of features.

The distance adds Hotelling's T squared within the kept subspace to the residual off it, which is
measured against the mean variance of the dropped components, as in probabilistic PCA.
"""

import math

from stream_detector.model.layout import Array
from stream_detector.model.machine.compiling import kernel
from stream_detector.model.machine.fields import Records
from stream_detector.model.views.gaussian import LEAST_RIDGE, MATRIX

PROJECTION, ROTATED = 1, 2  # further layers of Tables.covariance
MOST_SWEEPS = 12


@kernel
def judge(covariance: Array, notes: Records) -> float:
    """The squared distance. A missing feature stands where `gaussian.guess_missing` put it."""
    d, width = covariance.shape[1:]
    total = 0.0
    for component in range(d):
        start = component - component % width
        along = 0.0
        for i in range(min(width, d - start)):
            along += covariance[PROJECTION, component, i] * notes[start + i].deviation
        total += along * along
    return total


@kernel
def decompose(
    features: Records, covariance: Array, kept: float, weight: float, notes: Records
) -> None:
    """Make each row of PROJECTION a component, divided by the spread that it is judged against."""
    d, width = covariance.shape[1:]
    for start in range(0, d, width):
        size = min(width, d - start)
        matrix = covariance[ROTATED, start : start + size]
        axes = covariance[PROJECTION, start : start + size]
        for a in range(size):
            for b in range(a):
                scaled = covariance[MATRIX, start + a, b] * features[start + a].metric
                scaled *= features[start + b].metric
                matrix[a, b] = matrix[b, a] = scaled
                axes[a, b] = axes[b, a] = 0.0
            feature = features[start + a]
            matrix[a, a], axes[a, a] = (feature.metric * feature.spread) ** 2, 1.0
        diagonalise(matrix, axes, size)

        total = 0.0
        for a in range(size):
            total += matrix[a, a]
        dropped, dropped_variance = 0, 0.0
        for a in range(size):
            larger = 0.0
            for b in range(size):
                if matrix[b, b] > matrix[a, a] or (matrix[b, b] == matrix[a, a] and b < a):
                    larger += matrix[b, b]
            notes[a].share = larger < kept * total
            if not notes[a].share:
                dropped, dropped_variance = dropped + 1, dropped_variance + matrix[a, a]
        ridge = (LEAST_RIDGE + (size / weight) ** 2) * total / size
        for a in range(size):
            variance = matrix[a, a] if notes[a].share else dropped_variance / dropped
            for b in range(size):
                axes[a, b] *= features[start + b].metric / math.sqrt(max(variance, 0.0) + ridge)


@kernel
def diagonalise(matrix: Array, axes: Array, size: int) -> None:
    """Jacobi's method: rotate `matrix` until it is diagonal, and the rows of `axes` with it."""
    for _ in range(MOST_SWEEPS):
        settled = True
        for a in range(size):
            for b in range(a):
                if matrix[a, b] ** 2 <= 1e-14 * abs(matrix[a, a] * matrix[b, b]):
                    continue
                settled = False
                ratio = (matrix[b, b] - matrix[a, a]) / (2 * matrix[a, b])
                tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(ratio * ratio + 1))
                cosine = 1 / math.sqrt(tangent * tangent + 1)
                sine = tangent * cosine
                for i in range(size):
                    matrix[i, a], matrix[i, b] = _turn(matrix[i, a], matrix[i, b], cosine, sine)
                for i in range(size):
                    matrix[a, i], matrix[b, i] = _turn(matrix[a, i], matrix[b, i], cosine, sine)
                    axes[a, i], axes[b, i] = _turn(axes[a, i], axes[b, i], cosine, sine)
        if settled:
            return


@kernel
def _turn(first: float, second: float, cosine: float, sine: float) -> tuple[float, float]:
    return cosine * first - sine * second, sine * first + cosine * second
