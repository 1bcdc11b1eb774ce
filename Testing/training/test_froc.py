import numpy as np
import PIL.Image
import pytest

from lesioncad.training import froc
from lesioncad.training.froc import MISSED, ImageDetections
from lesioncad.training.froc_plot import plot_froc


def random_images(seed, count=12):
    rng = np.random.default_rng(seed)
    # Tenths, so that scores tie.
    return [
        ImageDetections(
            f"patient {number // 2}",
            [rng.integers(1, 10) / 10 if rng.random() < 0.8 else MISSED for _ in range(rng.integers(0, 3))],
            list(rng.integers(1, 10, rng.integers(0, 5)) / 10),
        )
        for number in range(count)
    ]


def false_marks_at(images, threshold):
    return sum(score >= threshold for image in images for score in image.false_scores) / len(images)


def found_at(images, threshold):
    return np.mean([score >= threshold for image in images for score in image.lesion_scores])


@pytest.mark.parametrize("seed", range(10))
def test_sensitivity_is_the_best_of_all_thresholds_that_keep_to_the_false_marks(seed):
    images, rates = random_images(seed), [0, 0.25, 0.5, 1, 2, 10]
    thresholds = np.arange(11) / 10
    best = [max(found_at(images, t) for t in thresholds if false_marks_at(images, t) <= rate) for rate in rates]
    assert froc.compute_sensitivity(images, rates) == pytest.approx(best)
    assert [found_at(images, froc.find_threshold(images, rate)) for rate in rates] == pytest.approx(best)


def test_a_second_mark_on_a_lesion_is_neither_a_hit_nor_false():
    hits = np.array([[1, 0], [1, 0], [0, 0]])
    assert ImageDetections.from_hits("a", [0.4, 0.9, 0.6], hits) == ImageDetections("a", [0.9, MISSED], [0.6])
    assert ImageDetections.from_hits("a", [], np.zeros((0, 1))) == ImageDetections("a", [MISSED], [])


def test_the_table_counts_the_false_marks_that_reach_each_score():
    images = random_images(0)
    for score, marks in froc.tabulate_false_positives(images):
        assert marks == pytest.approx(false_marks_at(images, score), abs=1e-3)


def test_the_interval_is_binomial_and_more_views_of_the_same_patients_do_not_narrow_it():
    images = [ImageDetections(str(number), [0.9 if number < 70 else MISSED], []) for number in range(100)]
    assert froc.compute_sensitivity_interval(images, 1) == pytest.approx([0.61, 0.79], abs=0.015)
    assert froc.compute_sensitivity_interval(images * 4, 1) == pytest.approx(
        froc.compute_sensitivity_interval(images, 1)
    )
    mean = froc.compute_mean_with_interval([image.patient for image in images], np.arange(100) < 70)
    assert mean == pytest.approx(froc.summarize_sensitivity(images, [1])["1"], abs=0.011)


def test_a_plot_is_drawn_whatever_its_curves_are_named(tmp_path):
    plot_froc(tmp_path / "froc.png", {r"_$\oops$": random_images(1)}, title=r"$\oops$", max_rate=4)
    red, _, blue = np.asarray(PIL.Image.open(tmp_path / "froc.png"), int)[..., :3].T
    assert (blue - red > 100).sum() > 500


def test_two_patients_leave_the_interval_wide_open():
    assert froc.summarize_sensitivity([ImageDetections(name, [0.9], []) for name in "ab"], [1]) == {
        "1": {"value": 1, "low": 0, "high": 1}
    }
    assert froc.compute_mean_with_interval(["a", "a"], [0.6, 0.8]) == {"value": 0.7, "low": 0, "high": 1}
