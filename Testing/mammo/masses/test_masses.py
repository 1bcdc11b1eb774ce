"""The shipped model on a real film with a real mass, and on simulated masses of known size."""

import numpy as np
import pytest

from lesioncad import Image, InputError, detect_breast_lesions, mass_at, read_mammogram
from lesioncad.imaging.masks import compute_dice
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.detect import detect_and_assess
from lesioncad.mammo.masses.detect import detect_masses
from lesioncad.mammo.masses.model import load_mass_model
from lesioncad.mammo.masses.preprocessing import preprocess_mammogram
from lesioncad.models.file import ModelFile, read_card, save_model
from lesioncad.models.manifest import Manifest


def detect(image, min_score=None):
    return detect_masses(image, find_breast(image), min_score)


@pytest.fixture(scope="module")
def film(sample_mammogram_paths):
    """At 0.2 mm, to be quick."""
    pixels = read_mammogram(sample_mammogram_paths["benign_L_CC"], 0.05).array[0]
    rows, columns = np.array(pixels.shape) // 4
    intensity = pixels[: 4 * rows, : 4 * columns].reshape(1, rows, 4, columns, 4).mean((2, 4))
    return Image(intensity.astype(np.uint16), np.diag([-0.2, -0.2, 1, 1]))


@pytest.fixture(scope="module")
def candidates(film):
    return detect(film, 0)


def with_ball(film, diameter_mm):
    """A ball's shadow deep in the breast, and its true outline."""
    depth = find_breast(film).depth_mm
    center = depth.to_ras(np.unravel_index(depth.array.argmax(), depth.array.shape)[::-1])
    column, row, _ = film.to_ijk(center)
    rows, columns = np.indices(film.array.shape[1:])
    thickness = np.sqrt(np.maximum(1 - (np.hypot(columns - column, rows - row) * 0.4 / diameter_mm) ** 2, 0))
    return (
        film.with_array(film.array + (7000 + 600 * diameter_mm) * thickness),
        film.with_array(thickness[None] > 0),
        center,
    )


def test_candidates_come_best_first_and_the_default_keeps_those_over_the_threshold(film, candidates):
    scores = [finding.score for finding in candidates]
    assert scores == sorted(scores, reverse=True) and 0 <= scores[-1] < scores[0] <= 1
    kept = [finding.ras for finding in candidates if finding.score >= read_card("masses").threshold]
    assert 0 < len(kept) < len(candidates)
    assert [finding.ras for finding in detect(film)] == kept


def test_the_best_detection_lies_on_the_mass_that_the_data_set_gives(film, candidates):
    column, row = film.to_ijk(candidates[0].ras)[:2] / film.array.shape[:0:-1]
    assert 0.326 < column < 0.432 and 0.520 < row < 0.580
    assert 10 < candidates[0].long_axis_mm < 17


def test_a_mirrored_breast_gives_exactly_mirrored_results(film, candidates):
    mirrored = film.with_array(film.array[..., ::-1].copy())
    for first, second in zip(candidates, detect(mirrored, 0), strict=True):
        assert first.score == second.score
        assert np.array_equal(first.mask_on(film)[..., ::-1], second.mask_on(mirrored))
    i, j, _ = film.to_ijk(candidates[0].ras)
    first, second = (
        mass_at(film, candidates[0].ras),
        mass_at(mirrored, film.to_ras((film.array.shape[2] - 1 - i, j, 0))),
    )
    assert first.score == second.score
    assert np.array_equal(first.mask_on(film)[..., ::-1], second.mask_on(mirrored))


@pytest.mark.parametrize(
    "curve",
    [
        lambda intensity: (intensity >> 8).astype(np.uint8),
        lambda intensity: (4095 * (intensity / 65535) ** 0.5).astype(np.int16) - 2000,
        lambda intensity: (intensity / 65535) ** 2,
    ],
    ids=["8 bits", "signed, gamma 0.5", "float, gamma 2"],
)
def test_within_the_same_breast_outline_the_intensity_curve_has_little_effect(film, candidates, curve):
    best = detect_masses(film.with_array(curve(film.array)), find_breast(film))[0]
    assert compute_dice(best.outline, candidates[0].outline) > 0.9
    assert best.score == pytest.approx(candidates[0].score, abs=0.15)


def test_a_click_anywhere_on_a_detection_gives_its_outline_and_a_similar_score(film, candidates):
    best = candidates[0]
    for direction in ((0, 0, 0), (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)):
        clicked = mass_at(film, best.ras + 0.3 * best.short_axis_mm * np.array(direction))
        assert (clicked.kind, clicked.origin) == ("mass", "clicked")
        assert compute_dice(clicked.outline, best.outline) > 0.9
        assert clicked.score == pytest.approx(best.score, abs=0.15)


@pytest.mark.parametrize("diameter_mm", [8, 20, 45, 58])
def test_a_simulated_mass_is_detected_once_and_segmented(film, diameter_mm):
    image, truth, center = with_ball(film, diameter_mm)
    overlaps = [overlap for finding in detect(image) if (overlap := compute_dice(finding.outline, truth)) > 0.1]
    assert len(overlaps) == 1 and overlaps[0] > 0.8
    assert mass_at(image, center).long_axis_mm == pytest.approx(diameter_mm, rel=0.1, abs=2)


def test_the_mass_logit_is_higher_on_a_mass_than_on_the_tissue_around_it(film, candidates):
    model = load_mass_model(None)
    grid = preprocess_mammogram(film, find_breast(film), model.preprocessing)
    on_mass = grid.to_ijk(candidates[0].ras)[:2]
    points = on_mass + np.array([(0, 0), (0, 60), (0, -60), (-60, 0)])
    first, *others = (model.segmenter.segment_point(grid.array[0], point).mass_logit for point in points)
    assert first > 0 > max(others)


def test_assessment_comes_with_the_detections_and_rises_with_a_large_mass(film):
    findings, assessment = detect_and_assess(film, find_breast(film))
    assert [finding.score for finding in findings] == [finding.score for finding in detect_breast_lesions(film)]
    assert assessment.density_probabilities.sum() == pytest.approx(1)
    image = with_ball(film, 45)[0]
    assert detect_and_assess(image, find_breast(image))[1].suspicion > assessment.suspicion


def test_a_click_outside_the_breast_gives_nothing(film):
    assert mass_at(film, film.to_ras((film.array.shape[2] - 60, 60, 0))) is None
    assert mass_at(film, (500, 500, 0)) is None


def test_a_click_follows_an_image_that_was_changed_in_place(film, candidates):
    changed, best = film.with_array(film.array[..., ::-1].copy()), candidates[0]
    mass_at(changed, best.ras)
    changed.array[:] = film.array
    assert mass_at(changed, best.ras).long_axis_mm == mass_at(film, best.ras).long_axis_mm


def test_invalid_point_is_rejected(film):
    with pytest.raises(InputError, match="3 finite coordinates"):
        mass_at(film, (-20, -40))


def test_clicks_all_along_the_breasts_edge_give_outlines_on_the_image_near_the_click(film):
    depth = find_breast(film).depth_mm
    edge = np.argwhere((depth.array > 0) & (depth.array < 1.5))
    for point in depth.to_ras(edge[:: len(edge) // 8, ::-1]):
        finding = mass_at(film, point)
        assert finding.mask_on(film).sum() == finding.outline.array.sum()
        assert np.linalg.norm(finding.ras - point) < finding.long_axis_mm + 3


def test_a_model_without_networks_is_rejected(film, tmp_path):
    save_model(tmp_path / "empty.npz", ModelFile(read_card("masses"), Manifest({}), {}))
    with pytest.raises(InputError, match="not a valid LesionCAD model"):
        mass_at(film, (0, 0, 0), model=tmp_path / "empty.npz")
