import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from lesioncad.training.nodes.paper.sparse_fusion import fit_sparse_fusion
from lesioncad.training.nodes.paper.view_svm import fit_svm


@pytest.mark.parametrize("is_first_a_node", [True, False])
def test_the_svm_minimizes_the_papers_cost(is_first_a_node):
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 3 == (0 if is_first_a_node else 1)
    features = rng.normal(size=(60, 4, 5)) + labels[:, None, None] * np.array([1, -1, 0.5, 0, 0])
    views, signs = np.column_stack([features.reshape(-1, 5), np.ones(240)]), np.repeat(2 * labels - 1, 4)
    expected = minimize(lambda w: w @ w / 2 + ((1 - signs * (views @ w)).clip(0) ** 2).sum(), np.zeros(6)).x
    assert fit_svm(features, labels) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_sparse_fusion_recovers_sparse_weights(seed):
    rng = np.random.default_rng(seed)
    scores, expected = rng.random((3000, 27)), np.zeros(27)
    expected[[3, 20]] = 5, -4
    weights = fit_sparse_fusion(scores, rng.random(3000) < expit(scores @ expected - 1))
    assert weights == pytest.approx([*expected, -1], abs=0.7)
    assert (weights == 0).sum() >= 12


def test_sparse_fusion_converges_on_separable_classes():
    scores = np.sort(np.random.default_rng(0).random((40, 27)))
    labels = scores[:, 13] > 0.5
    weights = fit_sparse_fusion(scores, labels)
    assert np.array_equal(scores @ weights[:-1] + weights[-1] > 0, labels)
