"""Saving and exporting from the panels."""

import csv
import zipfile

import numpy as np
import pydicom
import pytest

from lesioncad.scene import saving
from Testing.panels.cases import load_study, paint_points
from Testing.panels.ui_queries import show_image
from Testing.scene.phantoms import create_small_ct, set_parent_transform


@pytest.fixture
def two_nodes(host, driver):
    show_image(host, create_small_ct(), "3: Chest / <i>é</i>")
    driver.open_module("LymphNodeCAD")
    driver.scroll_to("Red", (0, 0, 24))
    paint_points(driver, "Red", (-10, -10, 24), (-30, -30, 24))
    driver.type_into(driver.ui.noteEdit, "=1+1 <script>")
    driver.select_row(0)
    driver.press_key("X")


def export(driver, button, *answers):
    with driver.expect_dialogs(*answers):
        driver.click_widget(button)
    driver.wait_until_idle()


def test_the_report_escapes_names_and_notes(driver, two_nodes, tmp_path):
    export(driver, driver.ui.reportButton, tmp_path)
    report = next(tmp_path.glob("*/report.html")).read_text(encoding="utf-8")
    assert "=1+1 &lt;script&gt;" in report
    assert "<i>é" not in report
    assert "Detect has not run" in report


def test_the_csv_keeps_the_display_numbers(driver, two_nodes, tmp_path):
    export(driver, driver.ui.csvButton, tmp_path)
    with next(tmp_path.glob("*/findings.csv")).open(encoding="utf-8-sig") as file:
        *_, row = csv.DictReader(file)
    assert row["number"] == "2"


def test_an_export_replaces_a_file_only_after_confirmation(driver, two_nodes, tmp_path):
    export(driver, driver.ui.csvButton, tmp_path)
    (path,) = tmp_path.glob("*/findings.csv")
    path.write_text("edited")
    for is_confirmed in (False, True):
        export(driver, driver.ui.csvButton, tmp_path, is_confirmed)
        assert (path.read_bytes() != b"edited") == is_confirmed


def test_save_asks_before_it_replaces_a_review_even_if_the_extension_was_not_typed(driver, two_nodes, tmp_path):
    (tmp_path / "case.mrb").write_text("earlier")
    with driver.expect_dialogs(tmp_path / "case", False):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until_idle()
    assert (tmp_path / "case.mrb").read_text() == "earlier"
    with driver.expect_dialogs(tmp_path / "case", True):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until_idle()
    ((_, findings),) = saving.read_reviews(tmp_path / "case.mrb")
    assert [finding.review.status for finding in findings] == ["rejected", "accepted"]


def test_dicom_export_requires_a_dicom_source(driver, two_nodes):
    with driver.expect_dialogs(False):
        driver.click_widget(driver.ui.dicomButton)
    assert "not loaded from DICOM" in driver.ui.messageLabel.text


def test_dicom_results_go_into_the_source_study_from_a_moved_image_and_from_a_reopened_scene(host, driver, tmp_path):
    volume = load_study(host, tmp_path)[0]
    set_parent_transform(volume, np.array([[1.0, 0, 0, 7], [0, 1, 0, -9], [0, 0, 1, 0], [0, 0, 0, 1]]))
    driver.open_module("MammoChaosSeg")
    paint_points(driver, "RCC", (7 - 0.4 * 219, -9 - 0.4 * 110, 0))
    for directory in ("first", "second"):
        (tmp_path / directory).mkdir()
    with driver.expect_dialogs(tmp_path / "first"):
        driver.click_widget(driver.ui.dicomButton)
    driver.wait_until_idle()
    with driver.expect_dialogs(tmp_path / "review.mrb"):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until_idle()
    with zipfile.ZipFile(tmp_path / "review.mrb") as archive:
        assert b'currentViewArrangement="6"' in archive.read("review/review.mrml")  # Red alone, which any Slicer has
    assert host.views.sliceWidget("RCC").visible
    host.close_scene()
    saving.load_scene(host.scene, tmp_path / "review.mrb")
    driver.wait_until_idle()
    for source, expected_message in (("1.2.3-2.dcm", "not the image that was reviewed"), ("1.2.3-0.dcm", "Wrote")):
        with driver.expect_dialogs(True, tmp_path / source, tmp_path / "second"):
            driver.click_widget(driver.ui.dicomButton)
        driver.wait_until_idle()
        assert expected_message in driver.ui.messageLabel.text
    for directory in ("first", "second"):
        (written,) = (tmp_path / directory).iterdir()
        assert pydicom.dcmread(written / "sr.dcm").StudyInstanceUID == "1.2.3"
        assert np.argwhere(pydicom.dcmread(written / "seg.dcm").pixel_array).mean(0) == pytest.approx((110, 219), abs=1)

    driver.press_key("N")
    driver.press_key("X")
    with driver.expect_dialogs(True, tmp_path / "1.2.3-0.dcm", tmp_path / "second", True):
        driver.click_widget(driver.ui.dicomButton)
    driver.wait_until_idle()
    assert sorted(file.name for file in written.iterdir()) == ["cad_sr.dcm", "sr.dcm"], "no SEG of a rejected finding"
    assert "Wrote sr.dcm" in driver.ui.messageLabel.text
