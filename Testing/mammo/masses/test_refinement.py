from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lesioncad import mass_at, refine_finding
from lesioncad.errors import InvalidArgumentError, UnsupportedInputError
from lesioncad.imaging.masks import contains_point
from Testing.mammo.breast_phantom import create_breast_phantom, get_pixel_positions_mm, position_to_ras

MODELS = pytest.mark.parametrize(
    "model", [None, Path(__file__).parents[2] / "models" / "masses-format-4.npz"], ids=["shipped", "format 4"]
)


@pytest.fixture(scope="module")
def image():
    """A mass of 20 mm at (y, x) = (60, 28)."""
    phantom = create_breast_phantom(0.4)
    y, x = get_pixel_positions_mm(phantom)
    return phantom.with_array(phantom.array + 500 * np.sqrt(np.maximum(1 - (np.hypot(y - 60, x - 28) / 10) ** 2, 0)))


@pytest.fixture(scope="module")
def mass(image):
    return mass_at(image, position_to_ras(image, 60, 28))


@MODELS
def test_mask_follows_include_and_exclude_points(image, mass, model):
    include, exclude = position_to_ras(image, 73, 28), position_to_ras(image, 60, 21)
    assert contains_point(mass.outline, exclude) and not contains_point(mass.outline, include)
    refined = refine_finding(image, mass, [include], [exclude], model=model)
    assert contains_point(refined.outline, include) and not contains_point(refined.outline, exclude)


def test_exclude_point_at_the_center_is_not_filled_again(image, mass):
    refined = refine_finding(image, mass, exclude=[mass.ras])
    assert not contains_point(refined.outline, mass.ras)


def test_distant_include_point_is_covered(image, mass):
    point = position_to_ras(image, 95, 10)
    refined = refine_finding(image, mass, [point])
    assert contains_point(refined.outline, point)


def test_identity_and_scores_are_kept(image, mass):
    refined = refine_finding(image, mass, [position_to_ras(image, 73, 28)])
    assert (refined.id, refined.provenance, refined.suspicion) == (mass.id, mass.provenance, mass.suspicion)
    assert refined.long_axis_mm > mass.long_axis_mm


def test_kind_is_kept(image, mass):
    assert refine_finding(image, replace(mass, kind="asymmetry"), [mass.ras]).kind == "asymmetry"


def test_no_points_change_nothing(image, mass):
    assert refine_finding(image, mass) is mass


def test_include_point_outside_the_image_is_rejected(image, mass):
    with pytest.raises(InvalidArgumentError):
        refine_finding(image, mass, [position_to_ras(image, 500, 28)])


def test_cluster_is_rejected(image, mass):
    with pytest.raises(UnsupportedInputError):
        refine_finding(image, replace(mass, kind="calcifications"), [mass.ras])
