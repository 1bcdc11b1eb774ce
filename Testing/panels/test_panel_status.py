"""The status banner, and the panel's behavior after failures."""

from dataclasses import replace

import numpy as np
import psutil
import pytest
from PySide6 import QtWidgets

from lesioncad import Finding, Image
from lesioncad.models.file import ModelFile, get_shipped_model_path, load_model, read_card, save_model
from lesioncad.review.state import DetectionRun
from lesioncad.scene import saving
from Testing.panels.cases import paint_points
from Testing.panels.ui_queries import count_status_pixels, get_listed_findings, get_selected_finding, show_image
from Testing.scene.phantoms import create_small_ct, create_sphere_findings

CONTROLS = (QtWidgets.QAbstractButton, QtWidgets.QComboBox, QtWidgets.QSlider, QtWidgets.QDoubleSpinBox)


def load_spheres(host, directory, name, shift=0):
    ct = create_small_ct()
    ct = Image(np.roll(ct.array, shift, 0), ct.ijk_to_ras)
    saving.write_scene(directory / f"{name}.mrb", ct, create_sphere_findings(ct)[: 2 - shift], name=name)
    saving.load_scene(host.scene, directory / f"{name}.mrb")
    return host.scene.GetFirstNodeByName(name)


@pytest.mark.parametrize("module", ["LymphNodeCAD", "MammoChaosSeg"])
def test_an_empty_panel_cannot_detect(driver, module):
    driver.open_module(module)
    assert (driver.panel.status.state, driver.ui.detectButton.enabled) == ("empty", False)


@pytest.mark.parametrize("module", ["LymphNodeCAD", "MammoChaosSeg"])
def test_every_control_has_a_tooltip(driver, module):
    driver.open_module(module)
    widgets = [*vars(driver.ui).items(), *vars(driver.module_ui).items()]
    controls = {name: widget for name, widget in widgets if isinstance(widget, CONTROLS) and not name.startswith("qt_")}
    assert len(controls) > 25
    assert [name for name, control in controls.items() if not control.toolTip] == []


def test_each_state_has_its_own_banner_color(host):
    from lesioncad.panel.status import Status  # imports `qt`, which the host provides

    states = ("ready", "running", "failed", "unmarked", "marked", "reviewed")
    assert len({Status(state, "").style_sheet for state in states}) == len(states)


def test_a_refused_scan_is_reported_as_a_failure(host, driver):
    show_image(host, Image(create_small_ct().array, np.diag([-1, -1, 8, 1])))
    driver.open_module("LymphNodeCAD")
    driver.press_key("D")
    driver.wait_until_idle()
    assert driver.panel.status.state == "failed"
    assert "5 mm" in driver.ui.statusLabel.text


def detect_in_roi(host, driver, center):
    roi = host.scene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    roi.SetCenter(center)
    roi.SetSize(30, 30, 30)
    driver.wait_until_idle()
    roi.SetName("Renamed")
    driver.wait_until_idle()
    driver.select_combo_item(driver.module_ui.regionCombo, "Inside the ROI Renamed")
    driver.press_key("D")
    driver.wait_until_idle()


def test_an_empty_roi_is_reported_as_searched_without_findings(host, driver, ct_with_synthetic_nodes):
    ct, _ = ct_with_synthetic_nodes
    show_image(host, ct)
    driver.open_module("LymphNodeCAD")
    detect_in_roi(host, driver, ct.to_ras((30, 30, 60)))  # in air
    assert driver.panel.status.state == "unmarked", driver.ui.statusLabel.text
    assert "Only the ROI was searched" in driver.ui.statusLabel.text


def test_a_run_in_an_roi_adds_only_its_findings_to_the_earlier_ones(host, driver, ct_with_synthetic_nodes):
    ct, nodes = ct_with_synthetic_nodes
    show_image(host, ct)
    driver.open_module("LymphNodeCAD")
    review, far_corner = driver.panel.controller.current_review, ct.crop(np.s_[:4, :8, :8])
    earlier = Finding.from_mask("node", 1, ct, far_corner.with_array(np.ones((4, 8, 8), bool)))
    review.apply_state(review.state.replace_detections([earlier], DetectionRun("phantom")))
    detect_in_roi(host, driver, nodes[0].ras)
    driver.move_slider(driver.ui.sensitivitySlider, "End")
    first, *added = get_listed_findings(driver)
    assert (first.id, first.review.number) == (earlier.id, 1)
    assert max(np.abs(np.subtract(finding.ras, nodes[0].ras)).max() for finding in added) < 30


def test_the_27_views_of_the_selected_node_are_shown(host, driver, ct_with_synthetic_nodes):
    ct, nodes = ct_with_synthetic_nodes
    show_image(host, ct)
    driver.open_module("LymphNodeCAD")
    driver.scroll_to("Red", nodes[0].ras)
    paint_points(driver, "Red", nodes[0].ras)
    driver.click_widget(driver.module_ui.viewsToggle)
    driver.wait_until_idle()
    assert driver.module_ui.viewsLabel.height >= driver.module_ui.viewsLabel.pixmap.height() > 150


def test_a_worker_crash_is_reported_and_the_next_click_works(host, driver, ct_with_synthetic_nodes):
    ct, nodes = ct_with_synthetic_nodes
    show_image(host, ct)
    driver.open_module("LymphNodeCAD")
    driver.press_key("D")
    psutil.Process(driver.panel.logic.worker.pid).kill()
    driver.wait_until_idle()
    assert driver.panel.status.state == "failed"
    assert "stopped unexpectedly" in driver.ui.statusLabel.text
    driver.press_key("C")
    driver.scroll_to("Red", nodes[0].ras)
    driver.click_at("Red", nodes[0].ras)
    driver.wait_until_idle()
    assert get_selected_finding(driver).origin == "clicked"


def test_closing_the_scene_discards_a_running_detection(host, driver, ct_with_synthetic_nodes):
    show_image(host, ct_with_synthetic_nodes[0])
    driver.open_module("LymphNodeCAD")
    driver.press_key("D")
    host.close_scene()
    show_image(host, create_small_ct())  # which gets the closed volume's ID
    driver.wait_until_idle()
    assert (driver.panel.status.state, driver.read_table()) == ("ready", [])
    assert host.scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 0


def test_the_table_and_the_markups_follow_the_shown_volume(host, driver, tmp_path):
    first, second = load_spheres(host, tmp_path, "first"), load_spheres(host, tmp_path, "second", shift=1)
    driver.open_module("LymphNodeCAD")
    for volume, count in ((first, 2), (second, 1), (first, 2)):
        host.show_volume(volume)
        driver.scroll_to("Red", (0, 0, 30))  # through the sphere that only the first review lists
        driver.wait_until_idle()
        assert (driver.ui.imageLabel.text, len(driver.read_table())) == (volume.GetName(), count)
        assert (count_status_pixels(driver, "Red", "unreviewed") > 0) == (volume is first)
    host.scene.RemoveNode(first)
    host.show_volume(second)
    driver.scroll_to("Red", (0, 0, 30))
    driver.wait_until_idle()
    assert count_status_pixels(driver, "Red", "unreviewed") == 0


def test_a_newer_review_is_refused_in_the_panel(host, driver, tmp_path):
    volume = load_spheres(host, tmp_path, "CT")
    parameter_node = host.scene.GetFirstNodeByClass("vtkMRMLScriptedModuleNode")
    parameter_node.SetParameter("review", '{"format": 99}')
    host.show_volume(volume)
    driver.open_module("LymphNodeCAD")
    assert "newer LesionCAD" in driver.ui.statusLabel.text
    assert not driver.ui.detectButton.enabled
    assert parameter_node.GetParameter("review") == '{"format": 99}'


def load_model_file(driver, path):
    with driver.expect_dialogs(path):
        driver.click_widget(driver.ui.modelButton)


@pytest.fixture
def custom_model_loaded(driver, tmp_path):
    shipped = load_model("nodes", None, lambda model_file: model_file)
    card = replace(shipped.card, name="Custom", training_description="Ten scans.")
    save_model(tmp_path / "custom.npz", ModelFile(card, shipped.manifest, shipped.arrays))
    driver.open_module("LymphNodeCAD")
    driver.click_widget(driver.ui.settingsToggle)
    load_model_file(driver, tmp_path / "custom.npz")


def test_a_custom_model_is_named_until_the_shipped_one_is_selected(driver, custom_model_loaded):
    assert driver.ui.modelLabel.text == "Model: Custom. Ten scans."
    driver.click_widget(driver.ui.shippedModelButton)
    assert read_card("nodes").training_description in driver.ui.modelLabel.text


def test_a_corrupt_model_or_one_of_another_kind_is_refused(driver, custom_model_loaded, tmp_path):
    (tmp_path / "corrupt.npz").write_text("no model")
    for path in (tmp_path / "corrupt.npz", get_shipped_model_path("masses")):
        load_model_file(driver, path)
        assert driver.panel.controller.message.is_error
        assert driver.ui.modelLabel.text == "Model: Custom. Ten scans."


def test_selecting_the_click_tool_preloads_a_new_worker_without_modifying_the_scene(host, driver):
    show_image(host, create_small_ct())
    driver.open_module("LymphNodeCAD")
    worker, nodes = driver.panel.logic.worker, host.scene.GetNumberOfNodes()
    worker.close()
    driver.press_key("C")
    driver.wait_until_idle()
    driver.wait_until(lambda: not worker.is_busy)
    assert worker.is_cached(driver.panel.controller.current_review.image.load())
    assert (host.scene.GetNumberOfNodes(), get_listed_findings(driver)) == (nodes, [])


def test_a_click_moves_the_other_views_to_the_finding(host, driver, tmp_path):
    host.show_volume(load_spheres(host, tmp_path, "balls"))
    driver.open_module("LymphNodeCAD")
    driver.scroll_to("Red", (0, 0, 30))
    driver.click_at("Red", (-34, -30, 30))
    driver.wait_until_idle()
    assert host.views.sliceWidget("Green").mrmlSliceNode().GetSliceOffset() == pytest.approx(-30, abs=1)
