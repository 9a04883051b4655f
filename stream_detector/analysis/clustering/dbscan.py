"""DBSCAN on a sample, extended to every row through the nearest core point."""

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.impute import KNNImputer
from sklearn.neighbors import NearestNeighbors

from stream_detector.analysis.clustering.geometry import Floats, Rows, fence, filled, sample_rows
from stream_detector.analysis.clustering.kmeans import least_rows
from stream_detector.analysis.clustering.options import ClusterOptions
from stream_detector.errors import InputError

SAMPLE = 10_000  # DBSCAN holds every neighbourhood at once: up to rows squared
DONORS = 500  # rows that missing values are taken from


def by_density(points: Floats, options: ClusterOptions) -> tuple[Rows, Floats, float]:
    """Each point's cluster (-1 for noise), its distance to a core point, and the radius."""
    if np.isnan(points).any():
        donors = filled(points[sample_rows(len(points), DONORS, options.seed)])
        points = KNNImputer(n_neighbors=1).fit(donors).transform(points)
    sample = points[sample_rows(len(points), SAMPLE, options.seed)]
    neighbours = min(options.neighbours, len(sample))
    radius = options.radius or _radius(sample, neighbours)
    model = DBSCAN(radius, min_samples=neighbours).fit(sample)
    cores = model.core_sample_indices_
    sizes = np.bincount(model.labels_[model.labels_ >= 0])
    cores = cores[sizes[model.labels_[cores]] >= least_rows(len(sample), options)]
    if not len(cores):
        raise InputError(
            f"no cluster is large enough at radius {radius:.3g}; "
            "raise --radius, or lower --neighbours or --min-share"
        )
    distance, core = NearestNeighbors(n_neighbors=1).fit(sample[cores]).kneighbors(points)
    numbers = np.unique(model.labels_[cores], return_inverse=True)[1]
    return np.where(distance[:, 0] <= radius, numbers[core[:, 0]], -1), distance[:, 0], radius


def _radius(sample: Floats, neighbours: int) -> float:
    """Wide enough for nearly every row that isn't isolated to be a core point."""
    distinct = np.unique(sample, axis=0)
    finder = NearestNeighbors(n_neighbors=min(neighbours, len(distinct))).fit(distinct)
    return fence(finder.kneighbors(distinct)[0][:, -1], sigmas=6) or 1.0
