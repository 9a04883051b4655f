"""KMeans in which outliers can't hold a centre, and the choice of k."""

import math
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.metrics import (
    calinski_harabasz_score,
    pairwise_distances,
    silhouette_samples,
    silhouette_score,
)

from stream_detector.analysis.clustering.geometry import Floats, Rows, fences, nearest
from stream_detector.analysis.clustering.options import ClusterOptions
from stream_detector.errors import InputError

CLEAR_SILHOUETTE = 0.7  # Kaufman and Rousseeuw's "strong structure"
APART_SILHOUETTE = 0.65  # the pieces of one blob stay below it, even on a line
ROUNDS = 8  # of setting small clusters aside; data that needs more doesn't have k clusters
ROUNDS_FOR_GIVEN_K = 60
SEARCH_STAGES = (10, 20, 33)  # the largest k of each; 33 clusters of 3% hold all the rows


class Candidate(msgspec.Struct, frozen=True):
    """How well k clusters fit the sample's inliers. One cluster has only an inertia."""

    k: int
    inertia: float
    silhouette: float | None = None
    weakest_silhouette: float | None = None  # of a single cluster
    calinski_harabasz: float | None = None


@dataclass(frozen=True, slots=True)
class Choice:
    centres: Floats
    candidates: list[Candidate]

    @property
    def silhouette(self) -> float:
        return next(c.silhouette or 0.0 for c in self.candidates if c.k == len(self.centres))


def least_rows(count: int, options: ClusterOptions) -> int:
    """The size of the smallest cluster allowed among `count` rows."""
    # Many clusters, where the user asks for them, can't each hold the usual share.
    share = min(options.min_share, 0.5 / (options.k or 1))
    lone_rows_allowed = share == 0 or count < 3 * (options.k or 1)
    return 1 if lone_rows_allowed else max(2 if count < 20 else 3, math.ceil(share * count))


def converge(points: Floats, centres: Floats, options: ClusterOptions) -> Floats:
    """Run KMeans from `centres` on the points that aren't far from them. NaN is missing."""
    cluster, near = _assign(points, centres)
    complete = np.where(np.isnan(points), centres[cluster], points)[near]
    if len(complete) < len(centres):
        return centres
    model = _kmeans(len(centres), options).set_params(init=centres, n_init=1).fit(complete)
    # On a heavy tail, converging would lead a centre back out to the rows that were set aside.
    before, after = (
        np.bincount(each, minlength=len(centres)).min()
        for each in (cluster, nearest(points, model.cluster_centers_)[0])
    )
    shrunk = after < min(before, least_rows(len(points), options))
    return centres if shrunk else model.cluster_centers_


def choose(sample: Floats, options: ClusterOptions) -> Choice:
    """Centres for the given k, or else for the k whose inliers have the best silhouette."""
    kept = np.ones(len(sample), bool)
    gaps = pairwise_distances(sample)
    if options.k:
        centres = _fit(sample, options.k, kept, options)
        if centres is None:
            raise InputError(
                f"the rows don't form {options.k} clusters of {least_rows(len(sample), options)} "
                f"or more in {len(sample)}; lower --k or --min-share"
            )
        return Choice(centres, _compare(sample, gaps, [centres]))

    fits = [converge(sample, np.median(sample, axis=0, keepdims=True), options)]
    tried = 1
    for largest in SEARCH_STAGES:
        while tried < largest and tried < len(fits[-1]) + 3:
            tried += 1
            if (centres := _fit(sample, tried, kept, options)) is not None:
                fits.append(centres)
        candidates = _compare(sample, gaps, fits)
        best = _best(candidates)
        if tried < largest or ((best.silhouette or 0) > CLEAR_SILHOUETTE and best.k < largest - 2):
            break
    centres = fits[candidates.index(best)]
    return Choice(centres if _beats_one_blob(sample, fits, best, options) else fits[0], candidates)


def _assign(points: Floats, centres: Floats) -> tuple[Rows, NDArray[np.bool_]]:
    """Each point's cluster, and whether it lies within that cluster's fence."""
    cluster, distance = nearest(points, centres)
    return cluster, distance <= fences(cluster, distance)[cluster]


def _kmeans(k: int, options: ClusterOptions) -> KMeans:
    return KMeans(
        k,
        init=options.init,
        n_init=options.starts,
        tol=options.tolerance,
        max_iter=options.max_iterations,
        random_state=options.seed,
    )


def _fit(sample: Floats, k: int, kept: NDArray[np.bool_], options: ClusterOptions) -> Floats | None:
    """k centres that each hold enough rows, if there are such.

    The rows of a cluster that is too small are set aside and the rest is fitted again. Those that
    end up far from every centre are cleared in `kept`, so that the next k starts without them.
    """
    least, rows = least_rows(len(sample), options), np.flatnonzero(kept)
    for _ in range(ROUNDS_FOR_GIVEN_K if options.k else ROUNDS):
        if len(rows) < k * least or len(np.unique(sample[rows], axis=0)) < k:
            break
        model = _kmeans(k, options).fit(sample[rows])
        small = np.bincount(model.labels_, minlength=k) < least
        if not small.any():
            centres = converge(sample, model.cluster_centers_, options)
            kept[:] = _assign(sample, centres)[1]
            kept[rows] = True
            return centres
        rows = rows[~small[model.labels_]]
    return None


def _inliers(sample: Floats, fits: list[Floats]) -> NDArray[np.bool_]:
    """By the finest fit, for every k alike: none may score well by disowning a whole cluster."""
    return _assign(sample, fits[-1])[1]


def _compare(sample: Floats, gaps: Floats, fits: list[Floats]) -> list[Candidate]:
    inliers = _inliers(sample, fits)
    points, gaps = sample[inliers], gaps[np.ix_(inliers, inliers)]
    candidates = []
    for centres in fits:
        cluster, distance = nearest(points, centres)
        scores = []
        if 1 < len(np.unique(cluster)) < len(points):
            each = silhouette_samples(gaps, cluster, metric="precomputed")
            weakest = min(each[cluster == index].mean() for index in np.unique(cluster))
            scores = [each.mean(), weakest, calinski_harabasz_score(points, cluster)]
        candidates.append(Candidate(len(centres), float(distance @ distance), *map(float, scores)))
    return candidates


def _best(candidates: list[Candidate]) -> Candidate:
    """The best mean silhouette, unless a larger k sets every one of its clusters clearly apart.

    The mean alone merges two separate clusters whenever the others are much further away.
    """
    best = max(candidates, key=lambda c: -1 if c.silhouette is None else c.silhouette)
    apart = [c for c in candidates if (c.weakest_silhouette or 0) > APART_SILHOUETTE]
    return max([best, *apart], key=lambda c: c.k)


def _beats_one_blob(
    sample: Floats, fits: list[Floats], best: Candidate, options: ClusterOptions
) -> bool:
    """One cluster has no silhouette, so ask what cutting up a single Gaussian blob would score."""
    if best.silhouette is None or best.silhouette > CLEAR_SILHOUETTE:
        return best.silhouette is not None
    points = sample[_inliers(sample, fits)]
    axes = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    blobs = np.random.default_rng(options.seed).normal(size=(3, len(points), len(axes))) * axes
    by_chance = [silhouette_score(b, _kmeans(best.k, options).fit_predict(b)) for b in blobs]
    return bool(best.silhouette > max(by_chance) + 0.03)
