"""A complete case in each module, by mouse and keyboard on the samples. test_packaging.py reruns these tests."""

import numpy as np
import pydicom
import pytest

from lesioncad.imaging.masks import contains_point
from lesioncad.review.state import is_user_modified
from lesioncad.scene.mammography_study import get_side_and_view
from Testing.panels.ui_queries import (
    count_status_pixels,
    dump_review,
    dump_review_in_subprocess,
    get_listed_findings,
    get_selected_finding,
    show_image,
)

SAMPLE_MASS = (-88.0, -105.0, 0.0)  # in the malignant study's right MLO view


def count_listed_findings(driver):
    """A row of a study holds one finding for each of its views, as in "R CC+MLO"."""
    return sum(1 + row.get("View", "").count("+") for row in driver.read_table())


def cancel_then_detect(driver, button):
    driver.click_widget(button)
    assert driver.panel.status.state == "running"
    driver.click_widget(driver.ui.cancelButton)
    assert (driver.panel.status.state, driver.read_table()) == ("ready", [])
    driver.click_widget(button)
    driver.wait_until_idle()
    listed_count = count_listed_findings(driver)
    for _ in range(4):
        if count_listed_findings(driver) <= max(listed_count, 1):
            driver.move_slider(driver.ui.sensitivitySlider, "Right")
    assert count_listed_findings(driver) > max(listed_count, 1)
    assert "false positive" in driver.ui.sensitivityLabel.text


def accept_one_and_reject_the_next(driver):
    driver.select_row(0)
    driver.press_key("A")
    driver.press_key("X")
    assert [row["Status"] for row in driver.read_table()[:2]] == ["Accepted", "Rejected"]
    driver.press_key("Ctrl+Z")
    assert driver.read_table()[1]["Status"] == "To do"
    driver.press_key("Ctrl+Y")
    assert driver.read_table()[1]["Status"] == "Rejected"


def lengthen_the_long_caliper_and_undo_a_stroke(driver, view):
    before = get_selected_finding(driver)
    start, end = np.array(before.measurement.long_caliper)
    direction = (end - start) / before.long_axis_mm
    driver.drag_mouse(view, end, end + 3 * direction, end + 6 * direction)
    driver.wait_until_idle()
    dragged = get_selected_finding(driver)
    assert dragged.long_axis_mm == pytest.approx(before.long_axis_mm + 6, abs=1.5)
    assert "manual" in driver.ui.measurementsLabel.text
    driver.click_widget(driver.ui.paintButton)
    driver.drag_mouse(view, start, start - 6 * direction)
    assert get_selected_finding(driver).measurement.volume_mm3 > before.measurement.volume_mm3
    assert get_selected_finding(driver).long_axis_mm == dragged.long_axis_mm
    driver.press_key("Ctrl+Z")
    driver.press_key("Esc")
    assert get_selected_finding(driver) is dragged


def detect_again_save_and_reopen(driver, button, module, directory):
    modified, count = list(filter(is_user_modified, get_listed_findings(driver))), len(get_listed_findings(driver))
    driver.click_widget(button)
    driver.wait_until_idle()
    assert list(filter(is_user_modified, get_listed_findings(driver))) == modified
    assert len(get_listed_findings(driver)) == count
    driver.wait_until_idle()
    with driver.expect_dialogs(directory / "révision 1"):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until_idle()
    assert dump_review_in_subprocess(module, directory / "révision 1.mrb") == [dump_review(driver)] * 2


def test_a_ct_from_detect_to_a_reopened_review(host, driver, ct_with_synthetic_nodes, tmp_path):
    ct, nodes = ct_with_synthetic_nodes
    volume = show_image(host, ct)
    driver.open_module("LymphNodeCAD")
    assert (volume.GetDisplayNode().GetWindow(), volume.GetDisplayNode().GetLevel()) == (400, 40)
    driver.press_key("C")
    driver.scroll_to("Red", nodes[0].ras)
    for _ in range(2):  # the second click selects what the first one made
        driver.click_at("Red", nodes[0].ras)
        driver.wait_until_idle()
        assert get_listed_findings(driver) == [get_selected_finding(driver)]
    assert contains_point(get_selected_finding(driver).outline, nodes[0].ras)
    assert count_status_pixels(driver, "Red", "unreviewed") > 30
    driver.press_key("H")
    assert count_status_pixels(driver, "Red", "unreviewed") == 0
    driver.press_key("H")
    driver.press_key("Esc")
    driver.press_key("Ctrl+Z")

    cancel_then_detect(driver, driver.ui.detectButton)
    assert "mediastinum" in driver.module_ui.searchedLabel.text
    accept_one_and_reject_the_next(driver)
    driver.select_row(0)
    center = np.mean(get_selected_finding(driver).measurement.long_caliper, axis=0)
    for view in ("Red", "Green", "Yellow"):
        assert (driver.to_view_pixel(view, center) - host.views.sliceWidget(view).rect.center()).manhattanLength() < 4
    assert count_status_pixels(driver, "Red", "accepted") > 10
    driver.type_into(driver.ui.noteEdit, "near an artery, <check>")  # a, c, h, n and x must not act as keys here
    driver.select_combo_item(driver.module_ui.stationCombo, "7 subcarinal")
    assert driver.read_table()[0].items() >= {"Site": "7 subcarinal", "Note": "near an artery, <check>"}.items()
    lengthen_the_long_caliper_and_undo_a_stroke(driver, "Red")
    detect_again_save_and_reopen(driver, driver.ui.detectButton, "LymphNodeCAD", tmp_path)


def test_a_mammography_study_from_detect_to_a_reopened_review(host, driver, sample_mammogram_paths, tmp_path):
    driver.open_module("MammoChaosSeg")
    for name in ("malignant_R_CC", "malignant_R_MLO"):
        film = pydicom.dcmread(sample_mammogram_paths[name])
        film.decompress()  # Slicer's reader takes six seconds over the RLE
        film.save_as(tmp_path / f"{name}.dcm")
        host.load_volume(tmp_path / f"{name}.dcm")
    driver.wait_until_idle()
    driver.click_widget(driver.module_ui.studyButton)
    driver.wait_until_idle()
    assert driver.panel.status.state == "question"
    assert not driver.ui.detectButton.enabled
    driver.type_into(driver.module_ui.pixelSpin, "0.05")
    driver.click_widget(driver.module_ui.pixelButton)
    driver.wait_until_idle()
    driver.press_key("C")
    driver.click_at("RMLO", SAMPLE_MASS)
    driver.wait_until_idle()
    assert contains_point(get_selected_finding(driver).outline, SAMPLE_MASS)
    assert driver.read_table()[0]["View"] == "R MLO"
    assert count_status_pixels(driver, "RMLO", "unreviewed") > 30
    assert count_status_pixels(driver, "RCC", "unreviewed") == 0  # though both images have the same world coordinates
    driver.press_key("Esc")
    driver.press_key("Ctrl+Z")

    cancel_then_detect(driver, driver.module_ui.detectAllButton)
    accept_one_and_reject_the_next(driver)
    driver.select_row(0)
    driver.select_combo_item(driver.module_ui.biradsCombo, "4B")
    assert driver.read_table()[0]["BI-RADS"] == "4B"
    lengthen_the_long_caliper_and_undo_a_stroke(
        driver, "".join(get_side_and_view(driver.panel.controller.selected_row.review.volume))
    )
    detect_again_save_and_reopen(driver, driver.module_ui.detectAllButton, "MammoChaosSeg", tmp_path)
