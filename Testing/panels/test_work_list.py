"""The work list, report text, and importing in the panel."""

import json
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import slicer
from PySide6 import QtCore, QtWidgets
from PySide6.QtTest import QTest

from lesioncad import Image, read_mammogram
from lesioncad.findings.json_file import write_findings
from lesioncad.scene import review_nodes, saving, volumes
from lesioncad.scene.case_files import CaseFile
from lesioncad.scene.coroutines import run_to_completion
from Testing.imaging.writers import save_volume
from Testing.panels.cases import open_ct_with_detections
from Testing.panels.ui_queries import show_image
from Testing.scene.phantoms import create_small_ct, create_sphere_findings, set_parent_transform


@pytest.fixture
def cohort(host, driver, tmp_path):
    """Cases a, b and c, with 1, 2 and no findings; b has the best score. The list is open."""
    for name, count, score in (("a", 1, 0.4), ("b", 2, 0.9), ("c", 0, 0)):
        ct = create_small_ct()
        ct.array[0, 0, 0] = count
        findings = [finding.with_provenance(score=score) for finding in create_sphere_findings(ct)[:count]]
        (tmp_path / name).mkdir()
        write_findings(tmp_path / name / "findings.json", findings)
        saving.write_scene(tmp_path / name / "scene.mrb", ct, findings, name=name)
    driver.open_module("LymphNodeCAD")
    with driver.expect_dialogs(tmp_path):
        driver.click_widget(driver.panel.work_list.ui.openCohortButton)
    driver.wait_until_idle()
    return tmp_path


def read_list(driver):
    table = driver.panel.work_list.ui.workTable
    return [(table.item(row, 0).text(), table.item(row, 4).text()) for row in range(table.rowCount)]


def press_keys(driver, keys):
    for key in keys:
        driver.press_key(key)
        driver.wait_until_idle()


def read_statuses(path):
    ((_, findings),) = saving.read_reviews(path)
    return [finding.review.status for finding in findings]


def test_one_key_saves_the_case_and_opens_the_next_unfinished_one_in_the_sorted_order(host, driver, cohort):
    header = driver.panel.work_list.ui.workTable.horizontalHeader()
    position = QtCore.QPoint(header.sectionViewportPosition(1) + 15, 8)
    QTest.mouseClick(header.viewport(), QtCore.Qt.LeftButton, pos=position)
    assert read_list(driver) == [("b", "To do"), ("a", "To do"), ("c", "To do")]
    names = []
    for keys in ("GNA", "GNX", "G", "GNNA"):
        press_keys(driver, keys)
        names.append(driver.ui.imageLabel.text)
        assert host.scene.GetNumberOfNodesByClass("vtkMRMLScalarVolumeNode") == 1
    assert names == ["b", "a", "c", "b"]
    assert read_list(driver) == [("b", "1 to do"), ("a", "Done"), ("c", "Done")]
    assert np.array_equal(driver.panel.controller.current_review.image.load().array[1:], create_small_ct().array[1:])
    press_keys(driver, "G")
    assert driver.ui.messageLabel.text == "Every case is done."
    assert driver.panel.work_list.ui.workListToggle.text == "Work list: 3 of 3 done"
    assert [read_statuses(cohort / name / "scene.mrb") for name in "abc"] == [["rejected"], ["accepted"] * 2, []]


def test_a_mammography_study_from_the_command_is_one_case_with_all_its_views(driver, sample_mammogram_paths, tmp_path):
    (tmp_path / "in").mkdir()
    for view in ("L_CC", "L_MLO"):
        pixels = read_mammogram(sample_mammogram_paths[f"malignant_{view}"], 0.05).array[0, ::8, ::8]
        PIL.Image.fromarray(pixels).save(tmp_path / "in" / f"patient_{view}.png")
    command = [sys.executable, "-m", "lesioncad.cli", "mammo", tmp_path / "in", "-o", tmp_path / "out"]
    subprocess.run([*command, "--pixel-mm", "0.4", "--workers", "1"], check=True)
    driver.open_module("MammoChaosSeg")
    with driver.expect_dialogs(tmp_path / "out"):
        driver.click_widget(driver.panel.work_list.ui.openCohortButton)
    driver.wait_until_idle()
    (study_file,) = tmp_path.glob("out/studies/*/study.json")
    assert read_list(driver) == [(study_file.parent.name, "To do")]
    assert driver.panel.work_list.ui.workTable.item(0, 1).text() == f"{json.loads(study_file.read_text())['score']:.2f}"
    press_keys(driver, "GN")
    assert len(driver.panel.controller.reviews) == 2
    for _ in driver.panel.controller.rows:
        if any(row.finding.review.status == "unreviewed" for row in driver.panel.controller.rows):
            press_keys(driver, "A")
    press_keys(driver, "G")
    assert read_list(driver) == [(study_file.parent.name, "Done")]
    reviews = saving.read_reviews(study_file.with_name("scene.mrb"))
    assert {finding.review.status for _, findings in reviews for finding in findings} == {"accepted"}


def test_a_decision_made_during_the_save_is_saved_too(driver, cohort):
    press_keys(driver, "GGNA")
    driver.panel.work_list.ui.nextCaseButton.click()  # takes the snapshot
    driver.ui.rejectButton.click()
    driver.wait_until_idle()
    assert read_statuses(cohort / "b/scene.mrb") == ["accepted", "rejected"]


def test_another_scene_is_never_saved_into_a_case_s_file(host, driver, cohort):
    press_keys(driver, "G")
    contents = (cohort / "a/scene.mrb").read_bytes()
    host.close_scene()
    open_ct_with_detections(host, driver)
    press_keys(driver, "NA")
    with driver.expect_dialogs(False):
        press_keys(driver, "G")
    assert driver.panel.logic.has_unsaved_changes
    with driver.expect_dialogs(True):
        press_keys(driver, "G")
    assert driver.ui.imageLabel.text == "b"
    assert (cohort / "a/scene.mrb").read_bytes() == contents


def test_a_case_tells_its_own_images_from_label_maps_and_later_images(host, tmp_path):
    scene, ct = slicer.mrmlScene, create_small_ct()
    saving.write_scene(tmp_path / "scene.mrb", ct, [])
    case = CaseFile(tmp_path / "scene.mrb")
    run_to_completion(case.wait_until_extracted())
    run_to_completion(case.replace_scene(scene))
    volume = scene.GetFirstNodeByClass("vtkMRMLScalarVolumeNode")
    scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    assert (case.is_open, case.has_other_images(scene)) == (True, False)
    show_image(host, ct)
    scene.RemoveNode(volume)
    assert (case.is_open, case.has_other_images(scene)) == (False, True)


def test_a_scene_that_another_reader_saved_is_not_replaced_and_the_case_stays_open(driver, cohort):
    press_keys(driver, "GNA")
    (cohort / "a/scene.mrb").write_bytes(b"another reader's")
    press_keys(driver, "G")
    assert "changed by someone else" in driver.ui.messageLabel.text
    assert (driver.ui.imageLabel.text, (cohort / "a/scene.mrb").read_bytes()) == ("a", b"another reader's")
    with driver.expect_dialogs(cohort / "mine.mrb"):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until_idle()
    press_keys(driver, "G")
    assert (driver.ui.imageLabel.text, read_statuses(cohort / "mine.mrb")) == ("b", ["accepted"])


def test_a_corrupt_scene_leaves_the_list_and_does_not_block_the_rest(driver, cohort):
    (cohort / "b/scene.mrb").write_bytes(b"corrupt")
    press_keys(driver, "GG")
    assert "b was removed from the list" in driver.ui.messageLabel.text
    press_keys(driver, "G")
    assert driver.ui.imageLabel.text == "c"


def test_copy_text_and_the_reader_s_name(host, driver, tmp_path):
    open_ct_with_detections(host, driver)
    press_keys(driver, "NA")
    driver.click_widget(driver.ui.copyTextButton)
    first_line, second_line = QtWidgets.QApplication.clipboard().text().splitlines()
    assert first_line.startswith("Node 1: lymph node")
    assert second_line == "Unreviewed findings that are not listed: 1."
    driver.type_into(driver.ui.readerEdit, "Dr. Wax")
    with driver.expect_dialogs(tmp_path):
        driver.click_widget(driver.ui.reportButton)
    driver.wait_until_idle()
    assert "Reader: Dr. Wax" in next(tmp_path.glob("*/report.html")).read_text("utf-8")


def save_sphere_labels(path):
    ct = create_small_ct()
    first, second = (finding.mask_on(ct) for finding in create_sphere_findings(ct))
    save_volume(path, Image((first + 2 * second).astype(np.uint8), ct.ijk_to_ras))
    return path


@pytest.mark.parametrize("is_label_map", [False, True])
def test_a_loaded_segmentation_is_offered_once_and_a_review_s_own_never(host, driver, tmp_path, is_label_map):
    show_image(host, create_small_ct())
    driver.open_module("LymphNodeCAD")
    offer = driver.panel.segmentation_import
    assert not offer.form.visible
    node = host.logics["Volumes"].AddArchetypeVolume(str(save_sphere_labels(tmp_path / "l.nrrd")), "Theirs", 1)
    if not is_label_map:
        segmentation = host.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Theirs")
        slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(node, segmentation)
        segmentation.GetSegmentation().GetNthSegment(0).SetName("LN 4R")
        review_nodes.remove_node(node)
    driver.wait_until_idle()
    assert "Theirs" in offer.ui.offerLabel.text
    driver.click_widget(offer.ui.acceptOfferButton)
    driver.wait_until_idle()
    findings = driver.panel.controller.current_review.state.findings
    expected = create_sphere_findings(create_small_ct())
    assert [finding.measurement for finding in findings] == [finding.measurement for finding in expected]
    assert findings[0].review.note == ("Label 1" if is_label_map else "LN 4R")
    assert not offer.form.visible
    press_keys(driver, ["Ctrl+Z"])
    assert driver.read_table() == []


def test_an_imported_file_follows_the_image_s_transform(host, driver, tmp_path):
    volume = host.show_volume(volumes.add_volume(host.scene, create_small_ct(), "CT"))
    set_parent_transform(volume, np.eye(4) + 15 * np.eye(4, k=3))
    driver.open_module("LymphNodeCAD")
    with driver.expect_dialogs(save_sphere_labels(tmp_path / "l.nrrd")):
        driver.click_widget(driver.ui.importButton)
    driver.wait_until_idle()
    offsets = np.subtract(
        [finding.ras for finding in driver.panel.controller.current_review.state.findings],
        [finding.ras for finding in create_sphere_findings(create_small_ct())],
    )
    assert offsets == pytest.approx(np.array([(15, 0, 0)] * 2))
