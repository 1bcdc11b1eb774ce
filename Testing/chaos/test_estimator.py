from math import log

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lesioncad import ChaoticMapClustering
from lesioncad.errors import InvalidArgumentError


def create_rings(seed=0):
    rng = np.random.default_rng(seed)
    ring_labels = np.repeat([0, 1, 2], [200, 400, 600])
    points = (ring_labels + rng.normal(1, 0.06, len(ring_labels))) * np.exp(2j * np.pi * rng.random(len(ring_labels)))
    return np.column_stack([points.real, points.imag]), ring_labels


@pytest.mark.parametrize(("seed", "scale"), list(enumerate([1e-200, 1e-6, 1, 1e6, 1e200])))
def test_automatic_theta_recovers_concentric_rings_at_any_scale(seed, scale):
    points, ring_labels = create_rings(seed)
    estimator = ChaoticMapClustering(random_state=seed).fit(points * scale)
    assert adjusted_rand_score(ring_labels, estimator.labels_) == 1


def test_automatic_theta_is_inside_plateau():
    estimator = ChaoticMapClustering().fit(create_rings()[0])
    assert estimator.plateau_[0] < estimator.theta_ < estimator.plateau_[1]


def test_distance_method_recovers_concentric_rings():
    points, ring_labels = create_rings()
    assert adjusted_rand_score(ring_labels, ChaoticMapClustering(method="distance").fit_predict(points)) > 0.99


def test_fallback_theta_without_plateau_preserves_largest_cluster():
    estimator = ChaoticMapClustering().fit(np.random.default_rng(0).random((1500, 4)))
    assert estimator.plateau_ is None
    assert "no plateau" in estimator.theta_note_
    assert (estimator.labels_ == 0).mean() >= 0.98


def test_clusters_are_nested_from_one_cluster_to_singletons():
    estimator = ChaoticMapClustering().fit(create_rings()[0])
    labels_by_theta = np.array([estimator.labels_at(theta) for theta in np.linspace(0, log(2), 12)])
    assert (labels_by_theta[0].max(), labels_by_theta[-1].max()) == (0, 1199)
    for index in range(11):
        assert np.unique(labels_by_theta[index : index + 2], axis=1).shape[1] == labels_by_theta[index + 1].max() + 1


def test_labels_do_not_depend_on_thread_count(monkeypatch):
    points = create_rings()[0]
    monkeypatch.setenv("LESIONCAD_THREADS", "1")
    expected = ChaoticMapClustering(theta=0.3).fit_predict(points)
    monkeypatch.setenv("LESIONCAD_THREADS", "5")
    np.testing.assert_array_equal(ChaoticMapClustering(theta=0.3).fit_predict(points), expected)


def test_clusters_do_not_depend_on_point_order():
    points = create_rings()[0]
    expected = ChaoticMapClustering(theta=0.3).fit_predict(points)
    assert adjusted_rand_score(ChaoticMapClustering(theta=0.3).fit_predict(points[::-1])[::-1], expected) == 1


def test_random_state_changes_clusters():
    labels = [ChaoticMapClustering(random_state=seed, theta=0.3).fit_predict(create_rings()[0]) for seed in (0, 1)]
    assert adjusted_rand_score(*labels) < 1


@pytest.mark.parametrize(("position_count", "copy_count"), [(1, 50), (3, 50), (3, 21)])
def test_each_group_of_duplicates_is_one_cluster(position_count, copy_count):
    expected = np.arange(position_count).repeat(copy_count)
    assert adjusted_rand_score(expected, ChaoticMapClustering().fit_predict(np.eye(3)[expected])) == 1


def test_duplicates_have_equal_labels_at_high_theta():
    points = create_rings()[0]
    labels = ChaoticMapClustering(theta=0.69).fit_predict(np.vstack([points, points[:30]]))
    np.testing.assert_array_equal(labels[-30:], labels[:30])


def test_outlier_is_singleton_cluster():
    points, ring_labels = create_rings()
    labels = ChaoticMapClustering().fit_predict(np.vstack([points, [30, 30]]))
    assert adjusted_rand_score([*ring_labels, 3], labels) == 1


@pytest.mark.parametrize("point_count", [1, 2, 3, 12])
def test_fit_accepts_fewer_points_than_n_neighbors(point_count):
    estimator = ChaoticMapClustering().fit(np.random.default_rng(0).random((point_count, 2)))
    assert estimator.labels_.shape == (point_count,)
    assert estimator.labels_at(log(2)).max() == point_count - 1


def test_estimator_works_in_cloned_pipeline():
    points, ring_labels = create_rings()
    pipeline = clone(make_pipeline(StandardScaler(), ChaoticMapClustering(n_neighbors=25)))
    assert adjusted_rand_score(ring_labels, pipeline.fit_predict(points)) == 1


@pytest.mark.parametrize(
    ("parameters", "points", "argument_name"),
    [
        ({}, [[0, np.nan], [1, 1]], "X"),
        ({}, np.empty((0, 2)), "X"),
        ({"n_neighbors": 0}, np.eye(3), "n_neighbors"),
        ({"method": "potts"}, np.eye(3), "method"),
        ({"theta": -1}, np.eye(3), "theta"),
    ],
)
def test_invalid_argument_error_names_the_argument(parameters, points, argument_name):
    with pytest.raises(InvalidArgumentError, match=f"^{argument_name} "):
        ChaoticMapClustering(**parameters).fit(points)
