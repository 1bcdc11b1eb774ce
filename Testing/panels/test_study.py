"""A four-view study read as one examination, by mouse and keyboard."""

import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pydicom

from lesioncad.findings.json_file import finding_to_dict
from lesioncad.mammo.study.location import get_center
from lesioncad.scene.saving import load_scene
from Testing.export.dicom_readers import find_content_items
from Testing.imaging.writers import create_mammogram_dataset, save_dataset
from Testing.mammo.study.sample_views import MASS_IN_RIGHT_MLO, read_sample_view
from Testing.panels.ui_queries import dump_review, dump_review_in_subprocess, get_selected_finding
from Testing.scene.test_format_1 import assert_contains

FORMAT_1_SCENE = Path(__file__).parents[1] / "scene" / "data" / "format-1-study.mrb"


def load_sample_study(host, directory):
    """Load the sample with a mass in the right breast, as one DICOM study with pixels of 0.4 mm."""
    for name in ("L_CC", "L_MLO", "R_CC", "R_MLO"):
        dataset = create_mammogram_dataset(read_sample_view(name).array[0])
        dataset.ImageLaterality, dataset.ViewPosition = name.split("_")
        dataset.StudyInstanceUID, dataset.ImagerPixelSpacing = "1.2.3", [0.4, 0.4]
        host.load_volume(save_dataset(directory / f"sample_{name}.dcm", dataset))


def is_centered(driver, view, ras):
    return (driver.to_view_pixel(view, ras) - driver.host.views.sliceWidget(view).rect.center()).manhattanLength() < 4


def find_row_index(driver, number):
    return [row["#"] for row in driver.read_table()].index(str(number))


def test_a_study_from_detect_to_one_report_and_a_reopened_scene(host, driver, tmp_path):
    load_sample_study(host, tmp_path)
    driver.open_module("MammoChaosSeg")
    controller, ui = driver.panel.controller, driver.module_ui
    driver.click_widget(ui.detectAllButton)
    driver.wait_until_idle()
    numbers = [row["#"] for row in driver.read_table()]
    assert len(set(numbers)) == len(numbers)
    assert "suspicion right" in ui.estimateLabel.text

    driver.click_at("RMLO", MASS_IN_RIGHT_MLO)
    driver.wait_until_idle()
    number = get_selected_finding(driver).review.number
    assert driver.read_table()[find_row_index(driver, number)]["View"] == "R CC+MLO"
    for key in "NP":
        driver.press_key(key)
    driver.wait_until_idle()
    for view, finding in controller.get_lesion(get_selected_finding(driver)).observations:
        assert is_centered(driver, view.name, get_center(finding))

    driver.press_key("U")
    driver.wait_until_idle()
    assert (len(driver.read_table()), driver.panel.overlays.band_views) == (len(numbers) + 1, {"RMLO"})
    driver.select_row(len(numbers), extend_selection=True)
    driver.press_key("L")
    driver.wait_until_idle()
    assert ([row["#"] for row in driver.read_table()], driver.panel.overlays.band_views) == (numbers, set())

    driver.press_key("W")
    driver.wait_until_idle()
    (view,) = [view for view in controller.study.views if view.name == "RCC"]
    location_text, target = ui.locationLabel.text, view.frame.to_ras((14, 0))
    driver.drag_mouse("RCC", view.nipple, (view.nipple + target) / 2, target)
    driver.wait_until_idle()
    (moved,) = [view.nipple for view in controller.study.views if view.name == "RCC"]
    assert np.linalg.norm(moved - target) < 1.5
    assert ui.locationLabel.text != location_text
    driver.press_key("Ctrl+Z")
    driver.wait_until_idle()
    assert ui.locationLabel.text == location_text
    driver.press_key("Ctrl+Y")

    for combo, text in (
        (ui.kindCombo, "Distortion"),
        (ui.kindCombo, "Mass"),
        (ui.shapeCombo, "irregular"),
        (ui.marginCombo, "spiculated"),
        (ui.biradsCombo, "5"),
        (ui.rightBiradsCombo, "5"),
        (ui.leftBiradsCombo, "1"),
        (ui.densityCombo, "B"),
    ):
        driver.select_combo_item(combo, text)
    driver.press_key("N")
    for _ in numbers[1:]:
        driver.press_key("X")
    driver.wait_until_idle()
    assert driver.panel.status.state == "reviewed"

    for button in (driver.ui.reportButton, driver.ui.dicomButton):
        with driver.expect_dialogs(tmp_path):
            driver.click_widget(button)
        driver.wait_until_idle()
    (report,) = tmp_path.rglob("report.html")
    page = report.read_text("utf-8")
    assert page.count("<article") == 1
    for text in (
        "Right breast: BI-RADS 5.",
        f"{number}. Irregular, spiculated mass",
        "Left breast: BI-RADS 1.",
        "Density B",
    ):
        assert text in page
    assert len(find_content_items(pydicom.dcmread(report.with_name("cad_sr.dcm")), "111015")) == 1

    with driver.expect_dialogs(tmp_path / "study.mrb"):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until_idle()
    assert dump_review_in_subprocess("MammoChaosSeg", tmp_path / "study.mrb") == [dump_review(driver)] * 2
    records = [review.state.view_record for review in controller.reviews]
    host.close_scene()
    load_scene(host.scene, tmp_path / "study.mrb")
    driver.wait_until_idle()
    assert [review.state.view_record for review in controller.reviews] == records


def test_a_study_of_scene_format_1_opens_unpaired_and_whole(host, driver):
    """Release 0.10.0 wrote it from phantoms. Each view has a finding 1, and RCC and RMLO have the same pixels."""
    with zipfile.ZipFile(FORMAT_1_SCENE) as archive:
        scene = ElementTree.fromstring(archive.read(f"{FORMAT_1_SCENE.stem}/{FORMAT_1_SCENE.stem}.mrml"))
    stored = [json.loads(node.get("parameter0").removeprefix("review ")) for node in scene.iter("ScriptedModule")]
    load_scene(host.scene, FORMAT_1_SCENE)
    driver.open_module("MammoChaosSeg")
    assert [(row["#"], row["View"], row["BI-RADS"]) for row in driver.read_table()] == [
        ("1", "R CC", "4A"),
        ("1", "L CC", "2"),
        ("1", "R MLO", "3"),
        ("1", "L MLO", ""),
    ]
    findings = [list(map(finding_to_dict, review.state.findings)) for review in driver.panel.controller.reviews]
    assert_contains(findings, [review["findings"] for review in stored])
    driver.select_row(0)
    driver.select_row(2, extend_selection=True)
    driver.press_key("L")
    driver.wait_until_idle()
    assert (
        driver.read_table()[0].items() >= {"View": "R CC+MLO", "BI-RADS": "4A", "Note": "A part was BI-RADS 3"}.items()
    )
