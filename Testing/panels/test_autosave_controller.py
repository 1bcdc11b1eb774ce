"""Recovery of unsaved reviews from autosave files."""

import shutil

import pytest

from lesioncad.scene import saving, volumes
from Testing.panels.cases import load_study, paint_points
from Testing.panels.ui_queries import dump_review, get_listed_findings, show_image
from Testing.scene.phantoms import create_small_ct


def open_new_scene(host, driver, ct=None):
    host.close_scene()
    volume = show_image(host, ct or create_small_ct(), "Jane Doe")
    driver.open_module("LymphNodeCAD")
    driver.scroll_to("Red", (0, 0, 24))
    return volume


def read_autosaves(directory):
    return [path.read_text() for path in directory.glob("*review")]


@pytest.fixture
def unsaved_review(host, driver, autosave_directory):
    open_new_scene(host, driver)
    assert not driver.ui.recoveryRow.visible
    paint_points(driver, "Red", (-10, -10, 24), (-30, -30, 24))
    driver.type_into(driver.ui.noteEdit, "compare with June")
    driver.wait_until_idle()
    return dump_review(driver)


def test_the_autosave_file_restores_a_review_after_a_crash(host, driver, unsaved_review, autosave_directory, tmp_path):
    driver.wait_until(lambda: any("with June" in text for text in read_autosaves(autosave_directory)))
    snapshot_directory = shutil.copytree(autosave_directory, tmp_path / "disk")
    assert "Jane" not in str([read_autosaves(autosave_directory), *autosave_directory.iterdir()])
    host.unload_modules()
    shutil.rmtree(autosave_directory)
    shutil.copytree(snapshot_directory, autosave_directory)
    open_new_scene(host, driver)
    assert not get_listed_findings(driver)
    driver.click_widget(driver.ui.restoreButton)
    driver.wait_until_idle()
    assert dump_review(driver) == unsaved_review
    assert "*" in driver.ui.saveButton.text
    assert not driver.ui.recoveryRow.visible
    with driver.expect_dialogs(tmp_path / "case.mrb"):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until(lambda: not read_autosaves(autosave_directory))


def test_an_autosave_file_is_not_offered_for_another_image(host, driver, unsaved_review):
    other = create_small_ct()
    other.array[1:] += 1
    open_new_scene(host, driver, other)
    assert not driver.ui.recoveryRow.visible


def test_undoing_a_restoration_keeps_both_autosave_files(host, driver, unsaved_review, autosave_directory):
    open_new_scene(host, driver)
    paint_points(driver, "Red", (-20, -40, 24))
    new_review = dump_review(driver)
    driver.click_widget(driver.ui.restoreButton)
    driver.wait_until_idle()
    assert dump_review(driver) == unsaved_review
    driver.press_key("Ctrl+Z")
    driver.wait_until_idle()
    assert dump_review(driver) == new_review
    host.unload_modules()
    assert {("with June" in text) for text in read_autosaves(autosave_directory)} == {True, False}


def test_a_saved_scene_is_offered_only_later_changes(host, driver, unsaved_review, autosave_directory, tmp_path):
    saving.save_scene(host.scene, tmp_path / "case.mrb")  # as Slicer's own Save does, unknown to the panel

    def reopen_scene():
        host.close_scene()
        saving.load_scene(host.scene, tmp_path / "case.mrb")
        driver.wait_until_idle()

    reopen_scene()
    assert dump_review(driver) == unsaved_review
    assert not driver.ui.recoveryRow.visible
    assert not read_autosaves(autosave_directory)
    driver.select_row(0)
    driver.press_key("X")
    driver.wait_until_idle()
    reopen_scene()
    driver.click_widget(driver.ui.restoreButton)
    assert [finding.review.status for finding in get_listed_findings(driver)] == ["rejected", "accepted"]


def test_the_views_of_a_study_are_restored_together(host, driver, tmp_path):
    def load_views():
        host.unload_modules()
        host.close_scene()
        for number, volume in enumerate(load_study(host, tmp_path)):
            volumes.get_array(volume)[0, 0, 0] = number  # two of the phantom's views have identical pixels
        driver.open_module("MammoChaosSeg")

    load_views()
    paint_points(driver, "RCC", (-0.4 * 219, -0.4 * 110, 0))
    paint_points(driver, "LCC", (-0.4 * 219, -0.4 * 110, 0))
    expected_review = dump_review(driver)
    load_views()
    assert "2 of these images" in driver.ui.recoveryLabel.text
    driver.click_widget(driver.ui.restoreButton)
    driver.wait_until_idle()
    assert dump_review(driver) == expected_review


def test_discard_requires_confirmation(host, driver, unsaved_review, autosave_directory):
    open_new_scene(host, driver)
    for is_confirmed in (False, True):
        with driver.expect_dialogs(is_confirmed):
            driver.click_widget(driver.ui.discardButton)
        assert bool(read_autosaves(autosave_directory)) == driver.ui.recoveryRow.visible != is_confirmed


def test_an_unwritable_autosave_directory_is_reported_without_losing_the_review(host, driver, autosave_directory):
    autosave_directory.write_text("not a directory")
    open_new_scene(host, driver)
    paint_points(driver, "Red", (-10, -10, 24))
    driver.wait_until(lambda: "LESIONCAD_UNSAVED" in driver.ui.messageLabel.text)
    assert len(get_listed_findings(driver)) == 1
