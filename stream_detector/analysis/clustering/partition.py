"""A table of values, split into clusters and outliers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from stream_detector.analysis.clustering import geometry, kmeans
from stream_detector.analysis.clustering.dbscan import by_density
from stream_detector.analysis.clustering.geometry import Floats, Rows
from stream_detector.analysis.clustering.options import ClusterOptions

SAMPLE = 3000  # rows on which k and the starts are compared; a silhouette costs rows squared


@dataclass(frozen=True, slots=True)
class Partition:
    """n rows of d features in k clusters, numbered from the largest."""

    cluster: Rows  # (n,); -1 is DBSCAN's noise
    distance: Floats  # (n,), in scaled units
    limit: float  # outliers lie beyond this distance
    centres: Floats  # (k, d), in the features' own units
    origin: Floats  # (d,); a value is origin + unit * its scaled value
    unit: Floats
    candidates: list[kmeans.Candidate]

    @property
    def outlier(self) -> NDArray[np.bool_]:
        return self.distance > self.limit


def partition(values: Floats, options: ClusterOptions) -> Partition:
    """Cluster (n, d) values. NaN is missing, but each row and each feature needs some value."""
    points, origin, unit = geometry.scaled(values, options.scaling)
    candidates: list[kmeans.Candidate] = []
    if options.method == "dbscan":
        cluster, distance, limit = by_density(points, options)
        members = (points[cluster == index] for index in range(cluster.max() + 1))
        centres = np.array([np.ma.masked_invalid(m).mean(axis=0).filled(0) for m in members])
    else:
        # Threads only slow these small fits down, and would change the order of the sums.
        with threadpool_limits(1):
            choice, stretch = _choose(points, options)
            points, unit = points / stretch, unit * stretch
            centres, candidates = (
                kmeans.converge(points, choice.centres, options),
                choice.candidates,
            )
        cluster, distance = geometry.nearest(points, centres)
        limit = _outlier_limit(cluster, distance, options)
    order = np.argsort(-np.bincount(cluster + 1, minlength=len(centres) + 1)[1:], kind="stable")
    cluster = np.append(np.argsort(order), -1)[cluster]
    centres = origin + centres[order] * unit
    return Partition(cluster, distance, limit, centres, origin, unit, candidates)


def _choose(points: Floats, options: ClusterOptions) -> tuple[kmeans.Choice, Floats]:
    """The centres of a sample, and what each feature was further divided by to find them."""
    sample = geometry.filled(points[geometry.sample_rows(len(points), SAMPLE, options.seed)])
    choice = kmeans.choose(sample, options)
    unclear = choice.silhouette < kmeans.CLEAR_SILHOUETTE
    if unclear and options.scaling == "standard" and len(sample) >= 30:
        # Standard scaling shrinks the very features that tell clusters apart, so that blobs in a
        # row become stripes. The spread within clusters is used where it makes them clear.
        stretch = geometry.local_spread(sample)
        if stretch.min() < 0.5:
            sharper = kmeans.choose(sample / stretch, options)
            if sharper.silhouette > max(choice.silhouette, kmeans.APART_SILHOUETTE):
                return sharper, stretch
    return choice, np.ones(points.shape[1])


def _outlier_limit(cluster: Rows, distance: Floats, options: ClusterOptions) -> float:
    if options.percentile:
        return float(np.percentile(distance, options.percentile))
    # One huge value inflates sigma and would hide the other outliers, hence the fence.
    plain = distance.mean() + options.sigmas * distance.std() + 1e-9 * distance.max()
    return float(min(plain, geometry.fences(cluster, distance, 3 * options.sigmas).max()))
