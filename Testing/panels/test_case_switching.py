"""State that must not carry over from one case to the next."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from lesioncad.scene import saving
from Testing.panels.cases import open_ct_with_detections
from Testing.panels.ui_queries import get_listed_findings, show_image
from Testing.scene.phantoms import create_small_ct


@pytest.fixture(autouse=True)
def open_case(host, driver):
    open_ct_with_detections(host, driver)


def save_scene(driver, path):
    with driver.expect_dialogs(path):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until_idle()


def show_next_case(host, driver):
    show_image(host, create_small_ct(), "Next")
    driver.scroll_to("Red", (0, 0, 24))
    driver.wait_until_idle()


def test_the_next_case_does_not_show_the_previous_message(host, driver, tmp_path):
    save_scene(driver, tmp_path / "first.mrb")
    assert driver.ui.messageLabel.text.endswith("first.mrb")
    host.close_scene()
    show_next_case(host, driver)
    assert driver.ui.messageLabel.text == "Keys: D detect, C click."


def test_the_next_case_resets_the_search_region(host, driver):
    driver.select_combo_item(driver.module_ui.regionCombo, "Mediastinum")
    show_next_case(host, driver)
    assert driver.module_ui.regionCombo.currentIndex == 0


def test_the_next_case_shows_its_markups(host, driver):
    driver.press_key("H")
    assert driver.ui.hideButton.checked
    show_next_case(host, driver)
    assert not driver.ui.hideButton.checked


def test_a_long_axis_begun_in_one_case_is_not_finished_in_the_next(host, driver):
    driver.scroll_to("Red", (0, 0, 24))
    driver.click_widget(driver.ui.calipersButton)
    driver.drag_mouse("Red", (-34, -24, 24), (-14, -24, 24))
    show_next_case(host, driver)
    driver.drag_mouse("Red", (-24, -30, 24), (-24, -18, 24))
    assert get_listed_findings(driver) == []
    assert "Now drag across" in driver.ui.messageLabel.text


def test_the_save_button_indicates_unsaved_changes(host, driver, tmp_path):
    def has_asterisk():
        driver.wait_until_idle()
        return "*" in driver.ui.saveButton.text

    for key in "NAX":
        driver.press_key(key)
    assert has_asterisk()
    assert "Not saved yet" in driver.ui.messageLabel.text
    save_scene(driver, tmp_path / "case.mrb")
    assert not has_asterisk()
    driver.press_key("A")
    assert has_asterisk()
    host.close_scene()
    saving.load_scene(host.scene, tmp_path / "case.mrb")
    assert not has_asterisk()
    assert driver.panel.status.state == "reviewed"


def test_saving_reports_other_loaded_images(host, driver, tmp_path):
    show_next_case(host, driver)
    save_scene(driver, tmp_path / "next.mrb")
    assert "1 other loaded image" in driver.ui.messageLabel.text


def test_a_held_key_decides_on_one_finding_only(host, driver):
    driver.press_key("N")
    for is_repeat in (False, True):
        QTest.simulateEvent(host.window, True, Qt.Key_X, Qt.NoModifier, "x", is_repeat)
    QTest.keyRelease(host.window, Qt.Key_X)
    assert [finding.review.status for finding in get_listed_findings(driver)] == ["rejected", "unreviewed"]
