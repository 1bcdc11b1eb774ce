"""Shift-clicks, Ctrl-clicks and dragged calipers correct a mask."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from lesioncad.imaging.masks import contains_point
from lesioncad.review import edits, mask_operations
from Testing.panels.cases import open_ct_with_detections, paint_points
from Testing.panels.ui_queries import get_selected_finding, show_image

# On the slice through the center of the phantom's first sphere.
FIRST_RAS, SECOND_RAS, INSIDE_RAS = (-20, -12, 14), (-10, -22, 14), (-6, -8, 14)


@pytest.fixture
def requests(host, driver, monkeypatch):
    """The prompts of each refinement, as rounded RAS points. A stub adds a sphere at each include point."""
    open_ct_with_detections(host, driver)
    driver.press_key("N")
    driver.wait_until_idle()
    requests = []

    def refine_async(review, finding, include, exclude):
        requests.append(tuple([tuple(np.round(point)) for point in points] for points in (include, exclude)))
        for _ in range(10):
            yield 0, ""
        image = review.image.load()
        spheres = [mask_operations.rasterize_stroke(image, [point], 3) for point in include]
        return edits.replace_mask(finding, image, mask_operations.compute_union(image, [finding.outline, *spheres]))

    monkeypatch.setattr(driver.panel.logic, "refine_finding_async", refine_async)
    return requests


def drag_long_caliper(driver, view, distance_mm):
    """Move one end outward by `distance_mm`, and return its new position."""
    start, end = np.array(get_selected_finding(driver).measurement.long_caliper)
    offset = (end - start) / np.linalg.norm(end - start) * distance_mm
    driver.drag_mouse(view, end, end + offset / 2, end + offset)
    driver.wait_until_idle()
    return end + offset


def test_each_request_has_all_clicks_so_far(driver, requests):
    driver.click_at("Red", FIRST_RAS, Qt.ShiftModifier)
    driver.click_at("Red", INSIDE_RAS, Qt.ControlModifier)
    driver.wait_until_idle()
    assert requests == [([FIRST_RAS], []), ([FIRST_RAS], [INSIDE_RAS])]


def test_undo_reverts_the_mask_and_the_click(driver, requests):
    original = get_selected_finding(driver)
    driver.click_at("Red", FIRST_RAS, Qt.ShiftModifier)
    driver.wait_until_idle()
    assert contains_point(get_selected_finding(driver).outline, FIRST_RAS)
    driver.press_key("Ctrl+Z")
    assert get_selected_finding(driver) is original
    driver.click_at("Red", SECOND_RAS, Qt.ShiftModifier)
    driver.wait_until_idle()
    assert requests[-1] == ([SECOND_RAS], [])


def test_a_shift_drag_is_left_to_slicer(driver, requests):
    driver.drag_mouse("Red", FIRST_RAS, SECOND_RAS, modifier=Qt.ShiftModifier)
    driver.wait_until_idle()
    assert requests == []


def test_a_dragged_caliper_and_its_mask_are_one_undo_step(driver, requests):
    original = get_selected_finding(driver)
    drag_long_caliper(driver, "Red", 4)
    refined = get_selected_finding(driver)
    assert refined.measurement.volume_mm3 > original.measurement.volume_mm3
    assert refined.long_axis_mm == pytest.approx(original.long_axis_mm + 4, abs=0.5)
    driver.press_key("Ctrl+Z")
    assert get_selected_finding(driver) is original


def test_a_dragged_caliper_leaves_a_painted_mask_unchanged(driver, requests):
    paint_points(driver, "Red", (-18, -12, 14))
    painted = get_selected_finding(driver)
    drag_long_caliper(driver, "Red", 3)
    assert get_selected_finding(driver).long_axis_mm > painted.long_axis_mm + 2
    assert (get_selected_finding(driver).outline, requests) == (painted.outline, [])


@pytest.mark.parametrize(
    ("module", "view", "phantom_factory"),
    [("LymphNodeCAD", "Red", "create_node_phantom"), ("MammoChaosSeg", "Mammogram", "create_mass_phantom")],
)
def test_the_model_follows_include_and_exclude_clicks(host, driver, module, view, phantom_factory):
    from lesioncad.panel import self_test  # imports `qt`, which the host provides

    phantom = getattr(self_test, phantom_factory)()
    center = phantom.get_corners().mean(0)
    show_image(host, phantom)
    driver.open_module(module)
    driver.press_key("C")
    driver.click_at(view, center)
    driver.wait_until_idle()
    original, center = get_selected_finding(driver), np.mean(get_selected_finding(driver).measurement.long_caliper, 0)
    outside, inside = center + np.array([11, 0, 0]), center - np.array([4, 3, 0])
    assert [contains_point(original.outline, point) for point in (outside, inside)] == [False, True]
    driver.click_at(view, outside, Qt.ShiftModifier)
    driver.click_at(view, inside, Qt.ControlModifier)
    driver.wait_until_idle()
    refined = get_selected_finding(driver)
    assert [contains_point(refined.outline, point) for point in (outside, inside)] == [True, False]
    assert refined.id == original.id
