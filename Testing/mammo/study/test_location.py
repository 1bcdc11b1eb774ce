from dataclasses import replace

import numpy as np
import pytest

from lesioncad.mammo.study.location import BreastFrame, compute_location
from Testing.mammo.study.phantoms import RECORD, create_image, project_position


def locate(side, position, *projections):
    images = [create_image(side, projection) for projection in projections]
    frames = [BreastFrame.from_record(RECORD, image) for image in images]
    points = [project_position(image, position) for image in images]
    return compute_location(side, list(zip(projections, frames, points, strict=True)))


@pytest.mark.parametrize("second_view", ["MLO", "ML"])
@pytest.mark.parametrize("side", "RL")
@pytest.mark.parametrize("hour", range(1, 13))
def test_two_views_give_the_clock_position(hour, side, second_view):
    rightward, upward = 30 * np.sin(hour * np.pi / 6), 30 * np.cos(hour * np.pi / 6)  # as the examiner sees it
    lateral = rightward if side == "L" else -rightward
    assert locate(side, (40, lateral, upward), "CC", second_view).clock == hour


def test_a_lateral_lesion_above_the_nipple_on_mlo_can_be_in_a_lower_quadrant():
    assert locate("L", (45, 40, -15), "MLO").region == "upper"
    assert locate("L", (45, 40, -15), "CC", "MLO").format_text() == (
        "lower outer quadrant, 4 o'clock, middle third, 54 mm from the nipple"
    )


@pytest.mark.parametrize(
    ("posterior_mm", "depth"), [(-3, "anterior"), (29, "anterior"), (31, "middle"), (95, "posterior")]
)
def test_depth_is_the_third_of_the_posterior_nipple_line(posterior_mm, depth):
    assert locate("R", (posterior_mm, 0, 0), "CC", "MLO").depth == depth


def test_no_quadrant_or_clock_position_is_stated_without_the_evidence():
    assert (locate("R", (40, -30, 20), "CC").region, locate("R", (40, -30, 20), "CC").clock) == ("inner", None)
    assert (locate("R", (40, 3, 2), "CC", "MLO").region, locate("R", (40, 3, 2), "CC", "MLO").clock) == (
        "central",
        None,
    )
    assert locate("R", (40, 30, 30), "CC", "XCCL").region == "outer"
    assert locate("", (40, 30, 30), "CC", "MLO").clock is None


def test_depth_is_measured_perpendicular_to_a_tilted_muscle():
    record = replace(RECORD, chest_wall_pixels=(120, 0, 20, 100))
    frame = BreastFrame.from_record(record, create_image("L", "MLO"))
    assert frame.length_mm == pytest.approx(100 / np.sqrt(2))
    assert frame.project(create_image("L", "MLO").to_ras([110, 90, 0])) == pytest.approx([10 * np.sqrt(2), 0])


def test_landmarks_of_another_image_size_are_not_used():
    assert BreastFrame.from_record(replace(RECORD, image_shape=(100, 150)), create_image("L", "CC")) is None
