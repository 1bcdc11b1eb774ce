import numpy as np
import pytest
from scipy.special import expit

from lesioncad.training import froc
from lesioncad.training.mammo.calibration import choose_threshold, fit_platt_scaling, fit_suspicion_weights
from lesioncad.training.mammo.metrics import ImageResult


def test_platt_scaling_recovers_true_parameters():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1, 4000)
    is_true = rng.random(4000) < expit(3 * logits - 1)
    image = froc.ImageDetections("a", [froc.MISSED, *expit(logits[is_true])], list(expit(logits[~is_true])))
    assert fit_platt_scaling([image]) == pytest.approx([3, -1], abs=0.2)


def test_suspicion_is_not_fitted_without_both_pathologies():
    assert fit_suspicion_weights(np.ones((20, 2)), [True] * 19 + [False]) == []


def test_normal_images_set_threshold_and_table():
    normal = [ImageResult("a", froc.ImageDetections(str(n), [], [n / 40 + 0.001]), [], True) for n in range(40)]
    others = [ImageResult("a", froc.ImageDetections("x", [0.9], []), [10], False)] * 60
    threshold, table = choose_threshold(normal + others, per_image=0.4, per_normal=0.25)
    assert threshold == pytest.approx(0.73)
    assert dict(table)[threshold] == 0.25


def test_table_comes_from_all_images_where_they_have_more_false_positives():
    normal = [ImageResult("a", froc.ImageDetections(str(n), [], []), [], True) for n in range(40)]
    others = [ImageResult("a", froc.ImageDetections("x", [0.9], [n / 60 + 0.001]), [10], False) for n in range(60)]
    threshold, table = choose_threshold(normal + others, per_image=0.3, per_normal=0.1)
    assert (threshold, dict(table)[threshold]) == (0.49, 0.3)
