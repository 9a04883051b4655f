"""Scales, distances and limits that a few wild rows can't bend."""

import numpy as np
from numpy.typing import NDArray
from sklearn.impute import KNNImputer

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

FAR_SIGMAS = 9.0  # no Gaussian blob reaches this far, in sigmas of its own distances
WILDEST = 1e6  # spreads from the middle; beyond it, squared distances lose the other rows' digits


def sample_rows(count: int, limit: int, seed: int) -> Rows:
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))


def scaled(values: Floats, scaling: str) -> tuple[Floats, Floats, Floats]:
    """(points, origin, unit) for (n, d) values, such that values = origin + points * unit."""
    values = values.clip(-1e150, 1e150)
    origin = np.nanmedian(values, axis=0)
    low = np.nanquantile(values, 0.03, axis=0, method="higher")
    high = np.nanquantile(values, 0.97, axis=0, method="lower")
    # Outliers are pulled in first, or they would squash the feature that they stick out on.
    spread = np.nanstd(values.clip(low, high) - origin, axis=0)
    spread = np.where(low < high, spread, np.nanstd(values - origin, axis=0))
    centred = (values - origin).clip(-WILDEST * spread, WILDEST * spread)
    unit = {
        "standard": spread,
        "minmax": np.nanmax(centred, axis=0) - np.nanmin(centred, axis=0),
        "none": np.ones_like(spread),
    }[scaling]
    unit = np.where(unit > 0, unit, 1.0)
    return centred / unit, origin, unit


def filled(points: Floats) -> Floats:
    """Each missing value taken from the most similar row. For a sample: it compares all pairs."""
    return KNNImputer(n_neighbors=1, keep_empty_features=True).fit_transform(points)


def nearest(points: Floats, centres: Floats) -> tuple[Rows, Floats]:
    """Each point's nearest centre and its distance, over the features that the point has."""
    cluster, least = np.zeros(len(points), np.intp), np.full(len(points), np.inf)
    missing = np.isnan(points)
    for index, centre in enumerate(centres):
        gaps = points - centre
        gaps[missing] = 0
        squared = np.einsum("ij,ij->i", gaps, gaps)
        cluster[squared < least] = index
        least = np.minimum(least, squared)
    return cluster, np.sqrt(least)


def fence(distances: Floats, sigmas: float = FAR_SIGMAS) -> float:
    """Mean + `sigmas` sigma of the distances within that very limit, grown from the nearest 90%."""
    limit = float(np.quantile(distances, 0.9, method="lower"))
    while True:
        within = distances[distances <= limit]
        # The floor keeps rounding noise inside where most rows sit exactly on a centre.
        wider = float(within.mean() + sigmas * within.std() + 1e-9 * distances.max())
        if wider <= limit:
            return limit
        limit = wider


def fences(cluster: Rows, distances: Floats, sigmas: float = FAR_SIGMAS) -> Floats:
    """By cluster. A wide one is judged by its own spread, or all of it could count as far."""
    limits = np.full(cluster.max() + 1, fence(distances, sigmas))
    for index in np.unique(cluster):
        limits[index] = max(limits[index], sigmas / 3 * np.median(distances[cluster == index]))
    return limits


def local_spread(sample: Floats) -> Floats:
    """Each feature's spread between close rows, relative to the widest such spread.

    This estimates the spread within clusters without knowing them (Art, Gnanadesikan and
    Kettenring, 1982): find the closest pairs, scale by their differences, and repeat.
    """
    first, second = np.random.default_rng(0).integers(len(sample), size=(2, 20_000))
    squares = (sample[first] - sample[second])[first != second] ** 2
    # Close rows agree exactly on a discrete feature, which says nothing about its noise.
    smooth = (squares == 0).mean(axis=0) < 0.02
    variance = np.ones(sample.shape[1])
    for _ in range(30 if smooth.any() else 0):
        lengths = squares @ (1 / variance)
        close = squares[lengths <= np.quantile(lengths, 0.1)].mean(axis=0) + 1e-12
        variance = np.where(smooth, close / close[smooth].max(), 1.0)
    return np.sqrt(variance)
