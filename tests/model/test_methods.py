"""Each method's and each threshold rule's own promise."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles, make_moons
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from stream_detector import Detector
from stream_detector.errors import SettingsError
from stream_detector.settings import CLUSTER_METHODS
from tests.support.streams import BLOB_CENTRES, blobs, far_outliers

FOR_EVER = 10**12  # a memory that forgets nothing


def trained(values, **settings):
    detector = Detector(**settings)
    detector.process(values)
    return detector


def centroids(detector, least_share=0.0):
    learnt = detector.describe()
    weights = np.array(learnt["weights"])
    return np.array(learnt["centroids"])[weights > least_share * weights.sum()]


def correlated(random, count):
    return random.normal(size=(count, 3)) @ [[2, 1, 0], [0, 1, -3], [0, 0, 1]] + [5, -5, 100]


@pytest.mark.parametrize("method", ["kmeans", "minibatch-kmeans"])
@pytest.mark.parametrize("p", [1, 1.5, 2, 3, 400])
def test_the_distance_is_minkowskis_to_the_nearest_centroid(random, method, p):
    detector = trained(blobs(random, 2000), method=method, p=p, clusters=5, scaling="none")
    probes = blobs(random, 50)
    result, distances = detector.score(probes), cdist(probes, centroids(detector), "chebyshev")
    if p < 100:
        distances = cdist(probes, centroids(detector), "minkowski", p=p)
    assert result.distance == pytest.approx(distances.min(axis=1), rel=1e-9 if p < 100 else 0.01)
    assert np.array_equal(result.cluster, distances.argmin(axis=1))


@pytest.mark.parametrize("scaling", ["standard", "minmax", "none"])
def test_scaling_sets_the_unit_of_each_feature(random, scaling):
    values = random.uniform(0, [1, 1000], (3000, 2))
    detector = trained(values, method="kmeans", clusters=1, scaling=scaling)
    unit = {"standard": values.std(axis=0), "minmax": np.ptp(values, axis=0), "none": 1}[scaling]
    steps = centroids(detector) + np.eye(2)
    assert detector.score(steps).distance == pytest.approx(np.ones(2) / unit, rel=0.03)


@pytest.mark.parametrize("method", CLUSTER_METHODS)
def test_five_centroids_find_five_blobs(random, method):
    found = centroids(trained(blobs(random, 5000), method=method, clusters=5))
    assert cdist(BLOB_CENTRES, found).min(axis=1).max() < 0.5


@pytest.mark.parametrize("method", CLUSTER_METHODS)
def test_outliers_neither_drag_nor_hold_a_centroid(random, method):
    values = blobs(random, 8000)
    values[::100] = far_outliers(random, 80)
    values[50::100] = random.normal(1e4, 1, (80, 2))
    detector = trained(values, method=method)
    heavy = centroids(detector, least_share=0.025)
    assert cdist(heavy, BLOB_CENTRES).min(axis=1).max() < 2.5
    assert cdist(BLOB_CENTRES, heavy).min(axis=1).max() < 1.5
    assert detector.score([[1e4, 1e4]]).anomaly[0]


@pytest.mark.parametrize("method", CLUSTER_METHODS)
def test_starting_centroids_keep_their_numbers(random, method):
    detector = Detector(method=method, centroids=BLOB_CENTRES + 0.5)
    values = blobs(random, 1000)
    nearest = cdist(values, BLOB_CENTRES).argmin(axis=1)
    result = detector.process(values)
    assert (result.cluster == nearest)[50:].mean() > 0.99
    assert centroids(detector) == pytest.approx(BLOB_CENTRES, abs=0.4)


def test_starting_centroids_of_another_width_are_refused():
    with pytest.raises(SettingsError, match="2 lists of 3 numbers"):
        Detector(method="kmeans", centroids=[[0, 0], [1, 1]]).process(np.zeros((1, 3)))


@pytest.mark.parametrize("method", CLUSTER_METHODS)
@pytest.mark.parametrize("clusters", [1, 3, 100])
def test_any_number_of_centroids_works(random, method, clusters):
    detector = Detector(method=method, clusters=clusters)
    result = detector.process(blobs(random, 6000))
    assert result.cluster.max() < clusters
    assert result.anomaly[2000:].mean() < 0.01
    assert detector.score([[100, -100]]).anomaly[0]


def test_minibatch_centroids_move_once_a_batch(random):
    detector = trained(random.normal(size=(200, 2)), method="minibatch-kmeans", clusters=1)
    moved = []
    for _ in range(96):
        before = centroids(detector)
        detector.process(random.uniform(-1, 1, (1, 2)))
        moved.append(not np.array_equal(centroids(detector), before))
    assert np.diff(np.flatnonzero(moved)).tolist() == [32, 32]


@pytest.mark.parametrize("sigmas", [1, 2, 3])
def test_the_sigma_rule_flags_beyond_the_mean_distance_plus_k_sigma(random, sigmas):
    detector = Detector(method="kmeans", threshold="sigma", sigmas=sigmas, clusters=5)
    distances = detector.process(blobs(random, 10_000)).distance[5000:]
    limit = distances.mean() + sigmas * distances.std()
    result = detector.score(blobs(random, 10_000))
    assert result.distance[result.anomaly].min() == pytest.approx(limit, rel=0.05)
    assert result.distance[~result.anomaly].max() == pytest.approx(limit, rel=0.05)


@pytest.mark.parametrize("method", ["kmeans", "minibatch-kmeans"])
def test_the_cluster_sigma_rule_judges_each_cluster_by_its_own_spread(random, method):
    loose = random.random((6000, 1)) < 0.5
    values = np.where(loose, random.normal(30, 2, (6000, 2)), random.normal(0, 0.1, (6000, 2)))
    probes = [[0.8, 0.8], [32, 32]]
    own = trained(values, method=method, clusters=2, threshold="cluster-sigma")
    overall = trained(values, method=method, clusters=2, threshold="sigma")
    assert own.score(probes).anomaly.tolist() == [True, False]
    assert overall.score(probes).anomaly.tolist() == [False, False]


@pytest.mark.parametrize("method", ["kmeans", "gaussian", "mixture", "pca"])
@pytest.mark.parametrize("percentile", [90, 95, 99])
def test_the_percentile_rule_flags_about_that_share(random, method, percentile):
    detector = Detector(method=method, threshold="percentile", percentile=percentile)
    share = detector.process(correlated(random, 20_000)).anomaly[2000:].mean()
    assert 0.5 < share / (1 - percentile / 100) < 1.3  # the tail errs on the quiet side


@pytest.mark.parametrize("method", ["gaussian", "multivariate-gaussian", "mixture"])
def test_the_epsilon_rule_flags_densities_below_epsilon(random, method):
    detector = Detector(method=method, threshold="epsilon", epsilon=1e-4)
    result = detector.process(correlated(random, 3000))
    assert result.anomaly.any()
    assert np.array_equal(result.anomaly, result.log_density < np.log(1e-4))


def test_the_gaussians_log_density_is_scipys(random):
    values, probes = correlated(random, 20_000), correlated(random, 20)
    probes[0, 1] = np.nan
    each = stats.norm(values.mean(axis=0), values.std(axis=0)).logpdf(probes)
    result = trained(values, method="gaussian", memory=FOR_EVER).score(probes)
    assert result.log_density == pytest.approx(np.nansum(each, axis=1), rel=0.01)


@pytest.mark.parametrize("present", [[0, 1, 2], [0, 2], [1]])
def test_the_multivariate_log_density_is_scipys_over_the_features_present(random, present):
    values, probes = correlated(random, 20_000), np.full((20, 3), np.nan)
    probes[:, present] = correlated(random, 20)[:, present]
    fitted = stats.multivariate_normal(values.mean(axis=0)[present], np.cov(values.T[present]))
    result = trained(values, method="multivariate-gaussian", memory=FOR_EVER).score(probes)
    assert result.log_density == pytest.approx(fitted.logpdf(probes[:, present]), rel=0.01)


@pytest.mark.parametrize(
    ("method", "found"), [("gaussian", False), ("multivariate-gaussian", True), ("pca", True)]
)
def test_only_a_covariance_sees_a_broken_relation(random, method, found):
    values = random.normal(size=(2000, 1)) + random.normal(0, 0.05, (2000, 2))
    assert trained(values, method=method).score([[1, -1]]).anomaly[0] == found


def test_the_mixtures_log_density_is_scikit_learns_on_blobs(random):
    values, probes = blobs(random, 20_000), blobs(random, 200)
    fitted = GaussianMixture(5, covariance_type="diag", means_init=BLOB_CENTRES, random_state=0)
    expected = fitted.fit(values).score_samples(probes)
    result = trained(values, method="mixture", clusters=5).score(probes)
    assert result.log_density == pytest.approx(expected, rel=0.08)


def test_the_mixture_judges_each_component_by_its_own_spread(random):
    loose = random.random((6000, 1)) < 0.5
    values = np.where(loose, random.normal(30, 3, (6000, 2)), random.normal(0, 0.3, (6000, 2)))
    result = trained(values, method="mixture", clusters=2).score([[2.5, 2.5], [33, 33]])
    assert result.anomaly.tolist() == [True, False]


@pytest.mark.parametrize("kept", [0.5, 0.95, 1.0])
def test_pcas_distance_is_that_of_probabilistic_pca(random, kept):
    axes = np.linalg.qr(random.normal(size=(5, 5)))[0]
    values = random.normal(0, [5, 3, 0.8, 0.6, 0.5], (20_020, 5)) @ axes
    values, probes = values[20:], values[:20]
    fitted = PCA(kept if kept < 1 else 5, svd_solver="full").fit(values)
    expected = cdist(probes, [fitted.mean_], "mahalanobis", VI=fitted.get_precision())[:, 0]
    detector = trained(values, method="pca", variance_kept=kept, scaling="none", memory=FOR_EVER)
    assert detector.score(probes).distance == pytest.approx(expected, rel=0.02)


def test_pca_flags_both_within_and_off_its_subspace(random):
    along = np.array([1.0, 2.0, -1.0])
    values = random.normal(size=(3000, 1)) * along + random.normal(0, 0.05, (3000, 3))
    result = trained(values, method="pca").score([2 * along, 10 * along, [0.5, 0, 0.5]])
    assert result.anomaly.tolist() == [False, True, True]


SHAPES = {
    "rings": (make_circles, {"noise": 0.03, "factor": 0.4}, [[0, 0], [0.7, 0], [-0.5, 0.5]]),
    "crescents": (make_moons, {"noise": 0.03}, [[0.5, 0.25], [-0.5, 0.3], [1.5, 0.2]]),
}


@pytest.mark.parametrize("scaling", ["standard", "minmax", "none"])
@pytest.mark.parametrize("shape", SHAPES)
def test_density_finds_the_hollows_that_centroids_miss(shape, scaling):
    draw, options, hollows = SHAPES[shape]
    values, hollows = 100 * draw(2500, random_state=0, **options)[0], 100 * np.array(hollows)
    detector = Detector(method="density", scaling=scaling)
    assert detector.process(values).anomaly.mean() < 0.004
    assert detector.score(hollows).anomaly.all()
    assert not trained(values, method="kmeans", scaling=scaling).score(hollows).anomaly.any()


def test_a_clump_of_outliers_does_not_become_dense(random):
    values = random.normal(size=(2000, 2))
    values[20::100] = random.normal(9, 0.05, (20, 2))
    assert Detector(method="density").process(values).anomaly[520::100].all()


def test_a_river_model_takes_its_arguments_and_the_seed(random):
    values = random.normal(size=(200, 2))
    first, same, other = (
        Detector(method="river:HalfSpaceTrees", river={"window_size": 60}, seed=seed).process(
            values
        )
        for seed in (1, 1, 2)
    )
    assert 60 < first.warming.sum() < 150
    assert np.array_equal(first.score, same.score)
    assert not np.array_equal(first.score, other.score)


def test_rivers_linear_svm_runs_though_it_sees_only_one_direction(random):
    result = Detector(method="river:OneClassSVM").process(random.normal(size=(1500, 2)))
    assert np.isfinite(result.score).all()
    assert not result.warming[100:].any()
    assert result.anomaly.mean() < 0.02


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "river:HalfSpaceTree"}, "did you mean 'HalfSpaceTrees'"),
        ({"method": "river:QuantileFilter"}, "unknown river anomaly detector"),
        ({"method": "river:HalfSpaceTrees", "river": {"trees": 3}}, "bad `river` arguments"),
        ({"method": "river:HalfSpaceTrees", "river": {"height": "tall"}}, "bad `river` arguments"),
        ({"method": "density", "river": {"fading_factor": "slow"}}, "bad `river` arguments"),
        ({"method": "river:GaussianScorer"}, "judges one feature"),
    ],
)
def test_a_wrong_river_model_is_refused(settings, message):
    with pytest.raises(SettingsError, match=message):
        Detector(**settings).process(np.zeros((1, 2)))
