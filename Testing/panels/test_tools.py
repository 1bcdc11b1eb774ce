"""The drawing tools and manual edits."""

import numpy as np
import pytest

from lesioncad.review.state import DetectionRun
from Testing.panels.ui_queries import get_listed_findings, get_selected_finding, show_image
from Testing.scene.phantoms import create_small_ct, set_parent_transform


@pytest.fixture(autouse=True)
def open_ct(host, driver):
    show_image(host, create_small_ct())
    driver.open_module("LymphNodeCAD")
    driver.scroll_to("Red", (0, 0, 24))


def draw_calipers(driver, x, y, long, short):
    if not driver.ui.calipersButton.checked:
        driver.click_widget(driver.ui.calipersButton)
    driver.drag_mouse("Red", (x - long / 2, y, 24), (x + long / 2, y, 24))
    driver.drag_mouse("Red", (x, y - short / 2, 24), (x, y + short / 2, 24))
    driver.wait_until_idle()


def test_two_drags_create_an_accepted_unscored_finding(host, driver):
    draw_calipers(driver, -24, -24, 20, 12)
    assert driver.read_table()[0].items() >= {"mm": "20 \u00d7 12", "Score": "\u2013", "Status": "Accepted"}.items()
    assert host.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsCurveNode") == 0


def test_reset_measures_the_mask_again(driver):
    draw_calipers(driver, -24, -24, 20, 12)
    driver.click_widget(driver.ui.resetButton)
    assert "manual" not in driver.ui.measurementsLabel.text
    assert get_selected_finding(driver).short_axis_mm == pytest.approx(12, abs=1.1)


def test_delete_removes_a_finding_with_its_lines(host, driver):
    draw_calipers(driver, -24, -24, 20, 12)
    driver.click_widget(driver.ui.deleteButton)
    driver.wait_until_idle()
    assert (driver.read_table(), host.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsLineNode")) == ([], 0)


def test_calipers_that_do_not_cross_are_refused(driver):
    driver.click_widget(driver.ui.calipersButton)
    driver.drag_mouse("Red", (-5, -5, 24), (-15, -5, 24))
    driver.drag_mouse("Red", (-40, -30, 24), (-40, -40, 24))
    assert "must cross" in driver.ui.messageLabel.text
    assert get_listed_findings(driver) == []


def test_paint_erase_split_and_merge_can_each_be_undone(driver):
    volumes = []

    def record_volumes():
        volumes.append([finding.measurement.volume_mm3 for finding in get_listed_findings(driver)])

    driver.click_widget(driver.ui.paintButton)
    driver.drag_mouse("Red", (-10, -24, 24), (-20, -24, 24))
    record_volumes()
    driver.drag_mouse("Red", (-20, -24, 24), (-36, -24, 24))
    record_volumes()
    assert get_selected_finding(driver).long_axis_mm == pytest.approx(31, abs=1)
    driver.click_widget(driver.ui.eraseButton)
    driver.drag_mouse("Red", (-38, -20, 24), (-38, -28, 24))
    record_volumes()
    driver.click_widget(driver.ui.splitButton)
    driver.drag_mouse("Red", (-18.5, -15, 24), (-18.5, -35, 24))
    record_volumes()
    driver.select_row(0)
    driver.select_row(1, extend_selection=True)
    driver.click_widget(driver.ui.mergeButton)
    record_volumes()
    (first,), (longer,), (erased,), halves, (merged,) = volumes
    assert first < erased < longer
    assert len(halves) == 2
    assert sum(halves) == merged == erased
    for expected in [*volumes[-2::-1], []]:
        driver.press_key("Ctrl+Z")
        assert [finding.measurement.volume_mm3 for finding in get_listed_findings(driver)] == expected


def test_two_targets_make_the_nodal_sum_and_a_third_is_refused(driver):
    for x, y, short in ((-12, -12, 15.2), (-36, -12, 18.2), (-12, -36, 16.2), (-36, -36, 14.2)):
        draw_calipers(driver, x, y, 20, short)
        if short > 15:
            driver.click_widget(driver.module_ui.targetCheck)
        if short == 16.2:
            assert "two nodal targets" in driver.ui.messageLabel.text
            assert not driver.module_ui.targetCheck.checked
    assert [row["RECIST"] for row in driver.read_table()] == ["Target", "Target", "Measurable", "Non-target"]
    driver.select_row(0)
    driver.press_key("A")  # users press it to advance
    assert driver.module_ui.sumLabel.text.startswith("Sum of diameters: 33 mm")


def test_a_shrunken_target_is_summed_after_a_question(driver):
    draw_calipers(driver, -24, -24, 20, 12.2)
    for answer, expected in ((False, "no target chosen"), (True, "12 mm (node 1)")):
        with driver.expect_dialogs(answer):
            driver.click_widget(driver.module_ui.targetCheck)
        assert driver.module_ui.sumLabel.text == f"Sum of diameters: {expected}"


def test_lesions_are_summed_by_their_long_axes_and_limited_per_organ(driver):
    ui = driver.module_ui
    for x, y in ((-12, -12), (-36, -12), (-12, -36)):
        draw_calipers(driver, x, y, 20.2, 12)
        driver.select_combo_item(ui.kindCombo, "Lesion")
        driver.select_combo_item(ui.organCombo, "Kidney")
        driver.click_widget(ui.targetCheck)
    assert "two targets per organ" in driver.ui.messageLabel.text
    driver.select_combo_item(ui.organCombo, "Spleen")
    driver.click_widget(ui.targetCheck)
    assert ui.sumLabel.text.startswith("Sum of diameters: 60 mm")


def test_the_table_sorts_and_the_next_key_follows_it(driver):
    for x, y, long in ((-12, -12, 16), (-36, -12, 20), (-12, -36, 12)):
        draw_calipers(driver, x, y, long, long - 4)
    for expected in ("213", "312"):
        driver.click_column_title("mm")
        assert "".join(row["#"] for row in driver.read_table()) == expected
    driver.select_row(0)
    driver.press_key("N")
    assert driver.panel.controller.selected_row.finding.review.number == 1


def test_split_ignores_a_hidden_rejected_finding(driver):
    draw_calipers(driver, -24, -32, 20, 10)
    draw_calipers(driver, -24, -16, 20, 10)
    driver.press_key("X")
    driver.select_row(0)
    driver.click_widget(driver.ui.splitButton)
    driver.drag_mouse("Red", (-22.5, -14, 24), (-22.5, -40, 24))
    assert [finding.review.status for finding in get_listed_findings(driver)] == ["accepted", "rejected", "accepted"]


def test_a_typed_note_is_undone_at_once(driver):
    draw_calipers(driver, -12, -12, 12, 10)
    driver.type_into(driver.ui.noteEdit, "necrotic")
    driver.press_key("Ctrl+Z")
    assert (get_selected_finding(driver).review.note, driver.ui.noteEdit.text) == ("", "")


def test_a_closed_module_ignores_keys_and_clicks(host, driver):
    draw_calipers(driver, -24, -24, 20, 12)
    before = get_listed_findings(driver)
    host.select_module(None)
    driver.press_key("X")
    driver.drag_mouse("Red", (-4, -4, 24), (-14, -4, 24))
    driver.drag_mouse("Red", (-9, -1, 24), (-9, -8, 24))
    assert get_listed_findings(driver) == before


def test_a_finding_is_drawn_where_the_mouse_was_under_a_transform(host, driver):
    matrix = np.eye(4)
    matrix[:3, 3] = (3, -4, 0)
    set_parent_transform(driver.panel.controller.current_review.volume, matrix)
    driver.wait_until_idle()
    draw_calipers(driver, -24, -24, 20, 12)
    assert get_selected_finding(driver).ras == pytest.approx((-24, -24, 24))


def test_the_users_own_point_list_stays_active_and_gets_the_click_while_slicer_is_placing(host, driver):
    points = host.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    draw_calipers(driver, -24, -24, 20, 12)
    host.application_logic.GetInteractionNode().SwitchToSinglePlaceMode()
    driver.click_at("Red", (-5, -5, 24))
    assert points.GetNumberOfDefinedControlPoints() == 1
    assert "Keep the button down" not in driver.ui.messageLabel.text


@pytest.mark.parametrize(
    ("view", "end", "warning"),
    [("Red", (-24, -6, 24), "short axis is longer")],
)
def test_inconsistent_calipers_show_a_warning_until_they_are_reset(driver, view, end, warning):
    draw_calipers(driver, -24, -24, 20, 12)
    driver.press_key("Esc")
    review = driver.panel.controller.current_review
    review.apply_state(review.state.replace_detections([], DetectionRun("phantom")))
    start = get_selected_finding(driver).measurement.short_caliper[1]
    driver.scroll_to(view, start)
    driver.wait_until_idle()
    driver.drag_mouse(view, start, np.mean([start, end], axis=0), end)
    driver.wait_until_idle()
    assert driver.panel.status.state == "marked"
    assert f"Check node 1: its {warning}" in driver.ui.statusLabel.text
    driver.click_widget(driver.ui.resetButton)
    assert driver.panel.status.state == "reviewed"


def test_calipers_are_refused_outside_the_axial_plane(driver):
    driver.click_widget(driver.ui.calipersButton)
    driver.scroll_to("Green", (-24, -24, 24))
    driver.drag_mouse("Green", (-34, -24, 24), (-14, -24, 24))
    driver.drag_mouse("Green", (-24, -24, 18), (-24, -24, 30))
    assert get_listed_findings(driver) == []
    assert "axial" in driver.ui.messageLabel.text
