import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from stream_detector.analysis.clustering.options import ClusterOptions
from stream_detector.analysis.clustering.partition import partition
from stream_detector.errors import InputError
from tests.support.tables import FIVE_CENTRES, blobs


def split(values, **options):
    return partition(np.asarray(values, float), ClusterOptions(**options))


def assert_found(found, k, outliers=6):
    count = len(found.cluster)
    assert len(found.centres) == k
    assert np.flatnonzero(found.outlier).tolist() == list(range(count - outliers, count))


def test_five_blobs_and_six_outliers_for_each_of_100_seeds():
    for seed in range(100):
        assert_found(split(blobs(seed=seed)), 5)


@pytest.mark.parametrize(
    ("centres", "sizes"),
    [
        pytest.param([(0, 0, 0)], 300, id="one"),
        pytest.param([(0, 0), (10, 0)], 150, id="two"),
        pytest.param([(10 * i, 0) for i in range(5)], 60, id="in a row"),
        pytest.param([(0, 0), (10, 0), (90, 90), (0, 100), (100, 0)], 60, id="a close pair"),
        pytest.param([(*centre, 0, 0) for centre in FIVE_CENTRES], 60, id="noise features"),
        pytest.param([(12 * i, 12 * j) for i in range(4) for j in range(4)], 30, id="sixteen"),
        pytest.param(FIVE_CENTRES, [440, 440, 40, 40, 40], id="uneven"),
    ],
)
def test_other_layouts(centres, sizes):
    assert_found(split(blobs(centres, sizes=sizes)), len(centres))


def test_units_and_offsets_change_nothing():
    plain, other = split(blobs()), split(blobs() * [1e-4, 1e5] + [0, 1e9])
    assert other.cluster.tolist() == plain.cluster.tolist()
    np.testing.assert_allclose(other.distance, plain.distance, atol=1e-6)
    np.testing.assert_allclose(other.centres, plain.centres * [1e-4, 1e5] + [0, 1e9])


@pytest.mark.parametrize("huge", [1e4, 1e308])
def test_one_huge_value_hides_no_other_outlier(huge):
    values = blobs()
    values[-1, 0] = huge
    assert_found(split(values), 5)


def test_outliers_that_sit_together_hold_no_centre_unless_allowed_to():
    values = np.vstack([blobs(outliers=0), blobs([(80, 80)], sizes=6, outliers=0)])
    assert_found(split(values), 5)
    assert_found(split(values, k=5, init="random"), 5)
    assert np.bincount(split(values, k=6, min_share=0).cluster).min() == 6


@pytest.mark.parametrize("k", [None, 3, 6])
def test_a_heavy_tail_holds_no_small_cluster(k):
    found = split(np.random.default_rng(0).lognormal(sigma=1.5, size=(1000, 3)), k=k)
    assert np.bincount(found.cluster).min() >= 30


def test_a_wide_cluster_beside_a_constant_one_is_not_all_outliers():
    busy = np.random.default_rng(0).normal(100, 5, (70, 1))
    found = split(np.vstack([np.zeros((930, 1)), busy]))
    assert np.bincount(found.cluster).tolist() == [930, 70]
    assert found.outlier.sum() < 35


def test_a_missing_value_is_neither_zero_nor_an_outlier():
    values = blobs() + 1000
    values[:300:7, 0] = np.nan
    found = split(values)
    assert_found(found, 5)
    assert sorted(np.round((found.centres - 1000) / 5).tolist()) == sorted(
        (np.array(FIVE_CENTRES) / 5).tolist()
    )


@pytest.mark.parametrize(
    ("values", "k"),
    [([[1, 2]], 1), ([[1], [2]], 1), ([[7, 7]] * 50, 1), ([[0, 0], [0, 1], [9, 9], [9, 10]], 2)],
)
def test_tiny_and_constant_tables(values, k):
    assert_found(split(values), k, outliers=0)


def test_outlier_rules():
    values = blobs(outliers=0)
    by_sigma = split(values, sigmas=2)
    assert by_sigma.limit == pytest.approx(by_sigma.distance.mean() + 2 * by_sigma.distance.std())
    assert split(values, percentile=90).outlier.sum() == 30


def test_centres_are_means_of_all_rows_not_of_the_sample():
    values = blobs(sizes=4000, outliers=0)
    found = split(values, k=5, scaling="none")
    for index, centre in enumerate(found.centres):
        np.testing.assert_allclose(centre, values[found.cluster == index].mean(axis=0))


def test_an_impossible_k_is_refused():
    with pytest.raises(InputError, match="lower --k"):
        split([[1], [2]] * 20, k=3)


@pytest.mark.parametrize(
    ("values", "shapes"),
    [
        make_moons(400, noise=0.05, random_state=0),
        make_circles(600, noise=0.04, factor=0.4, random_state=0),
    ],
    ids=["crescents", "rings"],
)
def test_dbscan_follows_shapes(values, shapes):
    found = split(np.vstack([values, [[5, 5], [-4, np.nan]]]), method="dbscan")
    assert len(found.centres) == 2
    assert adjusted_rand_score(shapes, found.cluster[:-2]) > 0.98
    assert found.outlier[-2:].all()
    assert (found.cluster[-2:] == -1).all()
