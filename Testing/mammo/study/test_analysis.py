"""The whole analysis, on the sample study whose right breast has a mass in both views."""

from dataclasses import replace

import numpy as np
import pytest

import lesioncad
from lesioncad.imaging.masks import contains_point
from lesioncad.mammo.study.analysis import analyze_study
from lesioncad.mammo.study.landmarks import find_landmarks
from lesioncad.mammo.study.location import BreastFrame
from Testing.mammo.study.sample_views import MASS_IN_RIGHT_MLO, read_sample_view


@pytest.fixture
def images():
    return list(map(read_sample_view, ("R_CC", "R_MLO", "L_CC", "L_MLO")))


def test_the_mass_is_one_lesion_and_each_breast_has_a_score(images):
    fractions = []
    study = analyze_study(images, progress=lambda fraction, _: fractions.append(fraction))
    (mass,) = [finding for finding in study.findings[1] if contains_point(finding.outline, MASS_IN_RIGHT_MLO)]
    (lesion,) = [lesion for lesion in study.lesions if lesion.finding.id == mass.id]
    assert [view.name for view, _ in lesion.observations] == ["RCC", "RMLO"]
    assert 0 < study.score == max(study.breast_scores["R"], study.breast_scores["L"]) < 1
    assert study.density in ("A", "B", "C", "D")
    assert fractions == sorted(fractions)
    (alone,) = [item for item in lesioncad.detect_breast_lesions(images[1]) if item.ras == mass.ras]
    assert mass.score == alone.score


@pytest.mark.parametrize(
    ("axis_order", "steps", "patient_orientation"),
    [((0, 1, 2), (1, -1), ""), ((0, 1, 2), (-1, -1), "A HR"), ((0, 2, 1), (1, 1), "FL P")],
    ids=["mirrored", "rotated", "transposed"],
)
def test_landmarks_do_not_depend_on_the_stored_orientation(images, axis_order, steps, patient_orientation):
    image, position = images[1], images[1].to_ijk(MASS_IN_RIGHT_MLO)[1::-1]
    array = image.array[:, :: steps[0], :: steps[1]].transpose(axis_order)
    stored = lesioncad.Image(array, image.ijk_to_ras, replace(image.source, patient_orientation=patient_orientation))
    position = np.where(np.array(steps) > 0, position, np.subtract(image.array.shape[1:], 1) - position)
    stored_ras = stored.to_ras([*position[:: -1 if axis_order == (0, 1, 2) else 1], 0])
    expected = BreastFrame.from_record(find_landmarks(image), image).project(MASS_IN_RIGHT_MLO)
    assert BreastFrame.from_record(find_landmarks(stored), stored).project(stored_ras) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("mammograms", [[], ["film.dcm"], [lesioncad.Image(np.ones((3, 9, 9)), np.eye(4))]])
def test_other_input_than_mammograms_is_rejected(mammograms):
    with pytest.raises(lesioncad.InputError, match="mammogram"):
        analyze_study(mammograms)
