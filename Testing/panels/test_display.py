"""Windows, inversion, caliper labels and legible text."""

import numpy as np
import PIL.Image
import pytest
from PySide6 import QtWidgets

from lesioncad.scene import review_nodes
from Testing.panels.cases import open_ct_with_detections
from Testing.panels.ui_queries import get_selected_finding, show_image
from Testing.scene.phantoms import create_small_ct

FAT_RAS, GLAND_RAS = (-20, -100, 0), (-20, -60, 0)


def load_low_contrast_film(host, driver, directory, mode):
    """An 8-bit image with fat at 170 and gland at 200, a black background and a white label."""
    rows, columns = np.indices((400, 300))
    pixels = 170 * (np.hypot(rows - 200, columns) < 190) + 30 * (np.hypot(rows - 150, columns - 50) < 40)
    pixels[:40, -40:] = 255
    PIL.Image.fromarray(pixels.astype(np.uint8)).convert(mode).save(directory / "film.png")
    volume = host.load_volume(directory / "film.png")
    driver.open_module("MammoChaosSeg")
    driver.type_into(driver.module_ui.pixelSpin, "0.4")
    driver.wait_until_idle()
    return volume


def get_brightness(driver, ras):
    pixel = driver.to_view_pixel("Mammogram", ras)
    return driver.grab_pixels("Mammogram")[pixel.y(), pixel.x(), 0]


def get_caliper_labels(host):
    lists = [
        node
        for node in review_nodes.get_nodes_by_class(host.scene, "vtkMRMLMarkupsFiducialNode")
        if not node.GetSaveWithScene()
    ]
    return [node.GetNthControlPointLabel(index) for node in lists for index in range(node.GetNumberOfControlPoints())]


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_mammogram_opens_with_a_window_on_its_tissue(host, driver, tmp_path, mode):
    load_low_contrast_film(host, driver, tmp_path, mode)
    assert get_brightness(driver, GLAND_RAS) - get_brightness(driver, FAT_RAS) > 200


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_the_i_key_toggles_inversion(host, driver, tmp_path, mode):
    load_low_contrast_film(host, driver, tmp_path, mode)
    is_gland_brighter = []
    for _ in range(2):
        driver.press_key("I")
        is_gland_brighter.append(get_brightness(driver, GLAND_RAS) > get_brightness(driver, FAT_RAS))
    assert is_gland_brighter == [False, True]


def test_digit_keys_select_ct_windows(host, driver):
    display = show_image(host, create_small_ct()).GetDisplayNode()
    driver.open_module("LymphNodeCAD")
    windows = []
    for key in "231":
        driver.press_key(key)
        windows.append((display.GetWindow(), display.GetLevel()))
    assert windows == [(1500, -600), (1800, 400), (400, 40)]


@pytest.fixture
def node_clicked_off_center(host, driver):
    open_ct_with_detections(host, driver)
    driver.scroll_to("Red", (0, 0, 20))
    driver.wait_until_idle()
    driver.click_at("Red", (-10, -12, 20))
    driver.wait_until_idle()
    return get_selected_finding(driver)


def test_a_click_moves_the_axial_view_to_the_slice_of_the_calipers(host, node_clicked_off_center):
    offset = host.views.sliceWidget("Red").mrmlSliceNode().GetSliceOffset()
    assert offset == pytest.approx(node_clicked_off_center.measurement.long_caliper[0][2]) != 20


def test_the_selected_calipers_show_their_lengths_until_the_markups_are_hidden(host, driver, node_clicked_off_center):
    long_mm, short_mm = driver.read_table()[0]["mm"].split(" \N{MULTIPLICATION SIGN} ")
    assert get_caliper_labels(host) == [f"{long_mm} mm", f"{short_mm} mm"]
    driver.press_key("H")
    assert get_caliper_labels(host) == []


def test_no_text_is_clipped_or_covered_with_the_cluster_map_unfolded(host, driver, sample_mammogram):
    host.window.resize(1600, 1000)
    show_image(host, sample_mammogram, "film")
    driver.open_module("MammoChaosSeg")
    driver.click_widget(driver.module_ui.clustersToggle)
    driver.wait_until_idle()
    driver.process_events(200)
    assert driver.module_ui.thetaNote.text
    assert not driver.module_ui.thetaNote.geometry.intersects(driver.module_ui.plotLabel.geometry)
    labels = [label for label in driver.panel.form.findChildren(QtWidgets.QLabel) if label.visible and label.wordWrap]
    assert [label.objectName for label in labels if label.height < label.heightForWidth(label.width)] == []
