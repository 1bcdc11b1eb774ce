import numpy as np
import pytest
from scipy import ndimage as ndi

from lesioncad import InputError, detect_breast_lesions, read_mammogram
from lesioncad.imaging.masks import contains_point
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.calcifications.candidate_pipeline.contrast import _estimate_noise
from lesioncad.mammo.calcifications.detect import detect_calcifications
from lesioncad.mammo.scores import format_calcification_note, joined_card
from lesioncad.models.file import read_card
from Testing.mammo.breast_phantom import (
    CLUSTER_MM,
    add_spots,
    create_breast_phantom,
    get_pixel_positions_mm,
    mirror_image,
    position_to_ras,
)


def clusters(image, min_score=None):
    return detect_calcifications(image, find_breast(image), min_score)


@pytest.fixture(scope="module")
def normal():
    return create_breast_phantom(0.1)


@pytest.fixture(scope="module")
def calcified(normal):
    return add_spots(normal, CLUSTER_MM, 0.13, 130)


@pytest.mark.parametrize("pixel_mm", [0.05, 0.07, 0.1, 0.2, (0.1, 0.15)])
def test_a_cluster_is_segmented_counted_and_measured_at_any_pixel_size(pixel_mm):
    image = add_spots(create_breast_phantom(pixel_mm), CLUSTER_MM, 0.13, 130)
    (cluster,) = clusters(image)
    assert (cluster.kind, cluster.count) == ("calcifications", len(CLUSTER_MM))
    assert cluster.long_axis_mm == pytest.approx(7.7, abs=0.5)
    assert all(
        contains_point(cluster.outline, point)
        for point in [cluster.ras, *(position_to_ras(image, *position) for position in CLUSTER_MM)]
    )


@pytest.mark.parametrize(
    "scale",
    [
        np.sqrt,
        np.square,
        lambda x: x / 1e4 - 1,
        lambda x: (x / 9).astype(np.uint8),
        lambda x: (x * 25).astype(np.uint16),
    ],
)
def test_the_intensity_curve_hardly_changes_the_score(calcified, scale):
    (expected,), (actual,) = clusters(calcified), clusters(calcified.with_array(scale(calcified.array)))
    assert (actual.score, actual.count) == (pytest.approx(expected.score, abs=0.03), expected.count)


def test_left_and_right_give_exactly_mirrored_clusters():
    image = add_spots(create_breast_phantom(0.07), CLUSTER_MM, 0.13, 130)
    (first,), (second,) = clusters(image), clusters(mirror_image(image))
    assert first.score == second.score
    np.testing.assert_array_equal(first.mask_on(image)[..., ::-1], second.mask_on(image))


@pytest.mark.parametrize(
    "centers",
    [CLUSTER_MM[:2], (CLUSTER_MM - CLUSTER_MM[0]) * 7 + CLUSTER_MM[0], [(45 + step, 58.7) for step in range(-3, 4)]],
    ids=["too few", "scattered", "in the skin"],
)
def test_calcifications_that_are_not_grouped_in_the_tissue_are_not_detected(normal, centers):
    assert clusters(add_spots(normal, centers, 0.13, 130)) == []


def test_groups_of_one_region_give_one_finding_with_their_whole_extent(normal):
    spots = np.concatenate([CLUSTER_MM + np.array([offset, 0]) for offset in (-13, 0, 13)])
    image = add_spots(normal, spots, 0.13, 130)
    (region,) = clusters(image)
    assert region.count == len(spots)
    assert all(contains_point(region.outline, position_to_ras(image, *position)) for position in spots)


def test_film_dust_is_not_detected(normal):
    dusty = normal.array.copy()
    dusty[0][tuple((CLUSTER_MM * 10).astype(int).T)] += 500
    assert clusters(normal.with_array(dusty)) == []


def test_a_calcified_artery_is_not_detected(normal):
    y, x = get_pixel_positions_mm(normal)
    distance = abs(x - 30 - 3 * np.sin(y / 6))
    calcium = ndi.gaussian_filter(np.random.default_rng(0).normal(size=distance.shape), 1.5).clip(0) * 600
    artery = (np.exp(-0.5 * ((distance - 0.7) / 0.12) ** 2) * (calcium + 15) + 20 * (distance < 0.7)) * (
        abs(y - 60) < 22
    )
    assert clusters(normal.with_array(normal.array + artery)) == []


def test_coarse_pixels_are_not_searched_and_a_note_says_so(normal):
    assert "too coarse" in format_calcification_note(create_breast_phantom(0.5))
    assert format_calcification_note(normal) == ""
    assert clusters(add_spots(create_breast_phantom(0.5), CLUSTER_MM, 0.4, 200), 0) == []


def test_the_clearest_real_cluster_of_a_film_comes_first(shared_data):
    film = read_mammogram(shared_data / "mammo/cbis-calcifications/Calc-Training_P_00377_LEFT_CC.png", 0.1)
    column, row, _ = film.to_ijk(clusters(film)[0].ras)
    assert 68 < column < 336
    assert 1336 < row < 1604


def test_one_min_score_serves_both_kinds(calcified):
    findings = detect_breast_lesions(calcified, 0)
    scores = [finding.score for finding in findings]
    assert scores == sorted(scores, reverse=True)
    assert {finding.kind for finding in findings} == {"mass", "calcifications"}
    cluster = next(finding for finding in findings if finding.kind == "calcifications")
    for min_score, threshold in [(None, joined_card().threshold), (cluster.score, cluster.score)]:
        assert [finding.score for finding in detect_breast_lesions(calcified, min_score)] == [
            s for s in scores if s >= threshold
        ]


def test_the_joined_card_expects_at_most_one_false_positive_and_counts_both_kinds():
    combined = joined_card()
    assert (
        read_card("masses").estimate_false_positive_rate(combined.threshold) + 0.05
        < combined.estimate_false_positive_rate(combined.threshold)
        <= 1
    )


@pytest.mark.parametrize(("settings", "cause"), [({"min_score": 2}, "0 to 1"), ({"method": "potts"}, "method")])
def test_invalid_settings_are_rejected(normal, settings, cause):
    with pytest.raises(InputError, match=cause):
        detect_breast_lesions(normal, **settings)


@pytest.mark.parametrize(("local_noise_weight", "expected_ratio"), [(0.5, 1.5), (1.0, 2.25)])
def test_noise_of_a_rough_area_among_equally_bright_tissue(local_noise_weight, expected_ratio):
    deviation = np.ones((60, 60), np.float32)
    deviation[20:40, 20:40] = 2.25
    brightness = np.random.default_rng(0).uniform(100, 101, deviation.shape)
    noise, _ = _estimate_noise(brightness, deviation, np.ones(deviation.shape, bool), local_noise_weight)
    assert noise[30, 30] / noise[5, 5] == pytest.approx(expected_ratio, rel=0.01)
