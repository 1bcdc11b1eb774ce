import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from lesioncad.models.random_forest import RandomForest


def fit_reference_forest(seed, tree_count=10, depth=7):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(700, 6)).astype(np.float32)
    labels = points[:, 0] * points[:, 1] + 0.3 * rng.normal(size=700) > 0.8
    return RandomForestClassifier(tree_count, max_depth=depth, random_state=seed).fit(
        points[:400], labels[:400]
    ), points


@pytest.mark.parametrize(("seed", "tree_count", "depth"), [(0, 10, 7), (1, 1, 1), (2, 23, 12)])
def test_probabilities_match_scikit_learn(seed, tree_count, depth):
    reference, points = fit_reference_forest(seed, tree_count, depth)
    point_on_threshold = np.full((1, 6), reference.estimators_[0].tree_.threshold[0], np.float32)
    points = np.vstack([points, point_on_threshold])
    actual = RandomForest.from_scikit_learn(reference).predict_probability(points.T)
    assert actual == pytest.approx(reference.predict_proba(points)[:, 1], abs=1e-6)


def test_early_exit_changes_only_probabilities_below_its_threshold():
    reference, points = fit_reference_forest(3, 25)
    forest = RandomForest.from_scikit_learn(reference)
    approximate, exact = (
        forest.predict_probability(points.T, early_exit_threshold=0.05),
        forest.predict_probability(points.T),
    )
    assert (approximate != exact).any()
    assert (approximate[approximate != exact] < 0.05).all()


def test_too_few_features_raise_value_error():
    reference, points = fit_reference_forest(4)
    with pytest.raises(ValueError, match="features has 2 rows"):
        RandomForest.from_scikit_learn(reference).predict_probability(points.T[:2])
