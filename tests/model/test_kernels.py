"""Each numeric kernel against a plain version. Called from Python, a kernel runs uncompiled."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.cluster import MiniBatchKMeans
from sklearn.mixture import GaussianMixture

from stream_detector.model import classic, layout
from stream_detector.model.keys import directory
from stream_detector.model.verdicts import thresholds
from stream_detector.model.views import gaussian, kmeans, mixture, moments, pca
from stream_detector.model.views.kmeans import WEIGHT
from tests.support.streams import BLOB_CENTRES, blobs

# Hashes wrap on purpose, and `where` computes the side that it drops too.
pytestmark = pytest.mark.filterwarnings("ignore:(overflow|divide by zero) encountered")


def one(kind):
    return np.zeros(1, kind)[0]


def noted(values, mean=0.0, scale=1.0):
    notes = np.zeros(len(values), layout.NOTE)
    notes["value"], notes["scale"] = values, np.where(np.isnan(values), 0, scale)
    notes["deviation"] = np.nan_to_num(values - mean)
    return notes


def scaled(metric):
    features = np.zeros(len(metric), layout.FEATURE)
    features["metric"] = features["scale"] = metric
    features["spread"] = 1 / features["scale"]
    return features


def holding(points, weights, lanes=16):
    """The centroids of a method that has 2d + 4 rows."""
    count, d = points.shape
    centroids = np.zeros((2 * d + 4, max(lanes, count)))
    centroids[:d, :count], centroids[WEIGHT, :count] = points.T, weights
    return centroids


def some_covariance(random, d):
    return np.cov(random.normal(size=(d, d)) @ random.normal(size=(d, 200)))


@pytest.mark.parametrize("fade", [1.0, 0.98])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_moments_and_covariance_are_the_weighted_ones(random, fade, offset):
    values = random.normal(size=(200, 3)) @ random.normal(size=(3, 3)) + offset
    features, products, weight = np.zeros(3, layout.FEATURE), np.zeros((3, 3)), 0.0
    for event in values:
        notes, weight = noted(event), fade * weight + 1
        moments.learn_moments(features, notes, 1 / weight, moments.CLIP)
        gaussian.learn_covariance(products, notes, 1 / weight)
    weights = fade ** np.arange(200)[::-1]
    expected = np.cov(values.T, aweights=weights, ddof=0)
    mean = np.average(values - offset, axis=0, weights=weights)
    assert features["average"] - offset == pytest.approx(mean, abs=1e-5)
    assert features["variance"] == pytest.approx(np.diag(expected), rel=1e-5)
    assert products == pytest.approx(np.tril(expected, -1), abs=1e-5)


def test_a_missing_value_is_left_out_of_the_moments(random):
    values = random.normal(5, 2, (100, 2))
    values[::3, 1] = np.nan
    features = np.zeros(2, layout.FEATURE)
    for count, event in enumerate(values, 1):
        moments.learn_moments(features, noted(event), 1 / count, moments.CLIP)
    assert features["average"] == pytest.approx(np.nanmean(values, axis=0))
    assert features["variance"] == pytest.approx(np.nanvar(values, axis=0))


def test_taming_clips_around_the_median(random):
    values = np.append(random.normal(size=13), [1e6, -1e3, np.nan])
    median = np.nanmedian(values)
    reach = moments.CLIP * np.sort(np.abs(values - median))[15 * 4 // 5]
    expected = np.clip(values, median - reach, median + reach)
    moments.tame(values, 16, np.zeros(16))
    assert values == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("absent", [[], [0], [2, 5]])
@pytest.mark.parametrize("width", [7, 3])
def test_the_factor_gives_mahalanobis_distance_and_volume_by_blocks(random, width, absent):
    covariance, event = some_covariance(random, 7), random.normal(size=7)
    event[absent] = np.nan
    block, products = np.arange(7) // width, np.zeros((7, width))
    for j, i in zip(*np.tril_indices(7, -1), strict=True):
        if block[j] == block[i]:
            products[j, i % width] = covariance[j, i]
    notes, factor = noted(event, scale=np.diag(covariance) ** -0.5), np.zeros((7, width))
    features = np.zeros(7, layout.FEATURE)
    features["variance"] = np.diag(covariance)
    log_volume = gaussian.factorise(features, products, notes, math.inf, factor)

    present = ~np.isnan(event)
    expected = covariance * (block[:, None] == block) * (1 + gaussian.LEAST_RIDGE * np.eye(7))
    expected, event = expected[present][:, present], event[present]
    assert log_volume == pytest.approx(0.5 * np.linalg.slogdet(expected)[1])
    squared = gaussian.mahalanobis_squared(factor, notes)
    assert squared == pytest.approx(event @ np.linalg.solve(expected, event))

    gaussian.explain_relation(factor, notes)
    precision = np.linalg.inv(expected)
    given_the_others = event - precision @ event / np.diag(precision)
    assert notes["expected"][present] == pytest.approx(given_the_others)
    assert notes["width"][present] == pytest.approx(np.diag(precision) ** -0.5)


@pytest.mark.parametrize("k", [1, 4, 7])
@pytest.mark.parametrize("p", [1, 2, 3.5])
def test_distances_to_centroids_are_scipys_over_the_features_present(random, k, p):
    points, event = random.normal(size=(k, 4)), random.normal(size=4)
    event[1] = np.nan
    features, near = scaled(random.uniform(0.5, 2, 4)), np.zeros((2, 16))
    if p == 2:
        kmeans.measure(features, holding(points, 1), k, noted(event), near)
    else:
        kmeans.measure_minkowski(features, holding(points, 1), k, p, noted(event), near)
    metric = features["metric"] * [1, 0, 1, 1]
    expected = cdist([np.nan_to_num(event) * metric], points * metric, "minkowski", p=p)[0]
    assert near[0, :k] == pytest.approx(expected**2)


def test_the_nearest_centroid_must_be_heavy_enough():
    centroids, near = holding(np.zeros((3, 1)), [9, 1, 5]), np.array([[3.0, 1.0, 2.0]])
    assert [kmeans.nearest(centroids, 3, near, least) for least in (0, 1, 5)] == [1, 2, 0]


def test_a_pulled_centroid_is_the_weighted_mean_of_its_events(random):
    events, weights = random.normal(size=(30, 3)), random.random(30)
    centroids = holding(np.zeros((2, 3)), 0)
    for event, weight in zip(events, weights, strict=True):
        kmeans.pull(3, centroids, 1, weight, noted(event))
    assert centroids[:3, 1] == pytest.approx(np.average(events, axis=0, weights=weights))
    assert centroids[WEIGHT, :2] == pytest.approx([0, weights.sum()])


def test_an_events_pull_falls_once_it_is_far():
    distances = np.logspace(-1, 9, 100)
    pulls = distances * [kmeans.trust(distance**2, 1.0) for distance in distances]
    assert pulls.max() <= math.sqrt(kmeans.FAR)
    assert pulls[-1] < 1e-6


def test_seeding_puts_a_centroid_on_the_mean_of_each_distant_blob(random):
    labels = random.permutation(np.arange(30) % 5)
    events = 10 * BLOB_CENTRES[labels] + random.normal(size=(30, 2))
    centroids, chance = holding(events, 0), np.uint64(random.integers(2**63))
    kmeans.seed(scaled([1, 1]), centroids, 30, 5, chance, np.zeros((2, 30)))
    means = [events[labels == label].mean(axis=0) for label in range(5)]
    assert cdist(means, centroids[:2, :5].T).min(axis=1) == pytest.approx(0, abs=1e-9)
    assert centroids[WEIGHT].tolist() == [6] * 5 + [0] * 25


def test_seeding_on_equal_events_makes_one_centroid():
    centroids = holding(np.full((16, 2), 3.0), 0)
    kmeans.seed(scaled([1, 1]), centroids, 16, 4, np.uint64(1), np.zeros((2, 16)))
    assert centroids[WEIGHT].tolist() == [16] + [0] * 15


def test_mini_batch_steps_are_scikit_learns(random):
    theirs = MiniBatchKMeans(5, init=BLOB_CENTRES + 1, n_init=1, reassignment_ratio=0)
    centroids = holding(BLOB_CENTRES + 1, 0)
    for batch in blobs(random, 320).reshape(10, 32, 2):
        for event, c in zip(batch, cdist(batch, centroids[:2, :5].T).argmin(axis=1), strict=True):
            centroids[classic.PENDING, c] += 1
            centroids[2:4, c] += event - centroids[:2, c]
        classic.minibatch_step(centroids, 2, 5)
        assert pytest.approx(theirs.partial_fit(batch).cluster_centers_) == centroids[:2, :5].T


def test_the_mixtures_density_and_one_step_of_em_are_scikit_learns(random):
    means, weights = random.normal(0, 0.5, (3, 2)), np.array([1e4, 2e4, 5e4])
    features, centroids = scaled([1, 1]), holding(means, weights)
    centroids[2:4, :3] = variances = random.uniform(1, 2, (2, 3))
    theirs = GaussianMixture(3, covariance_type="diag")
    theirs.weights_, theirs.means_ = weights / weights.sum(), means
    theirs.precisions_cholesky_ = (variances.T + mixture.LEAST_VARIANCE) ** -0.5
    event, verdict, near = random.normal(size=2), one(layout.VERDICT), np.zeros((2, 16))

    mixture.judge(features, centroids, 3, 0.0, verdict, noted(event), near)
    assert verdict.log_density == pytest.approx(theirs.score_samples([event])[0])
    assert verdict.nearest == theirs.predict([event])[0]

    mixture.learn(features, centroids, 3, 1.0, noted(event), near)
    shares = theirs.predict_proba([event])[0]
    assert centroids[WEIGHT, :3] - weights == pytest.approx(shares, rel=1e-5)
    steps = (shares / (weights + shares))[:, None] * (event - means)
    assert centroids[:2, :3].T - means == pytest.approx(steps, rel=1e-4)


@pytest.mark.parametrize("rank", [6, 2, 0])
def test_jacobis_method_finds_numpys_eigenvalues(random, rank):
    loadings = random.normal(size=(6, rank))
    covariance = loadings @ loadings.T
    matrix, axes = covariance.copy(), np.eye(6)
    pca.diagonalise(matrix, axes, 6)
    assert np.sort(np.diag(matrix)) == pytest.approx(np.linalg.eigvalsh(covariance), abs=1e-9)
    assert axes @ axes.T == pytest.approx(np.eye(6))
    assert axes.T @ np.diag(np.diag(matrix)) @ axes == pytest.approx(covariance, abs=1e-5)


def fresh_tail():
    tail = one(layout.TAIL)
    thresholds.start_tail(tail, 1.0, 0.5, 0.0)
    return tail


def test_a_tails_score_rises_with_the_size_and_has_an_inverse():
    tail, sizes = fresh_tail(), np.linspace(-3, 100, 500)
    scores = [float(thresholds.tail_score(tail, size)) for size in sizes]
    assert scores[0] > 0
    assert (np.diff(scores) > 0).all()
    assert [thresholds.size_at(tail, s) for s in scores] == pytest.approx(sizes, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("sizes", [stats.expon(0, 0.3), stats.gumbel_r(2, 0.25)])
def test_a_learnt_tail_gives_scipys_tail_probability(sizes):
    tail, key = fresh_tail(), one(layout.KEY)
    for size in sizes.rvs(20_000, random_state=0):
        thresholds.learn_tail(tail, size, 1e5, key, tail, False, False)
    scores = [thresholds.tail_score(tail, sizes.isf(10.0**-score)) for score in (1, 2, 3)]
    assert scores == pytest.approx([1, 2, 3], rel=0.1)


def test_the_directory_acts_like_a_dict_among_colliding_hashes(random):
    index, keys, slots = np.zeros(16, np.int32), np.zeros(8, layout.KEY), {}
    hashes = [np.uint64(16 * high + low) for high in range(1, 6) for low in (0, 1, 14, 15)]
    for key_hash in random.choice(hashes, 200):
        if key_hash in slots:
            directory.unlist(index, keys, slots.pop(key_hash))
        elif free := set(range(1, 8)) - set(slots.values()):
            slots[key_hash] = slot = min(free)
            keys[slot].hash = key_hash
            index[directory.place_of(index, keys, key_hash)] = slot
        found = [index[directory.place_of(index, keys, wanted)] for wanted in hashes]
        assert found == [slots.get(wanted, directory.ABSENT) for wanted in hashes]
