"""The cluster map section of the mammography panel."""

import numpy as np
import pytest

from lesioncad.imaging.masks import contains_point
from lesioncad.mammo.masses.model import load_mass_model
from lesioncad.mammo.tile_clustering import TISSUE
from lesioncad.scene import review_nodes, volumes
from Testing.panels.ui_queries import get_selected_finding, show_image


@pytest.fixture(autouse=True)
def expand_section(host, driver, sample_mammogram):
    show_image(host, sample_mammogram, "film")
    driver.open_module("MammoChaosSeg")
    driver.click_widget(driver.module_ui.clustersToggle)
    driver.wait_until_idle()


def count_colored_pixels(driver):
    return int((np.ptp(driver.grab_pixels("Mammogram"), axis=2) > 15).sum())


def get_label_map(host):
    (label_map,) = review_nodes.get_nodes_by_class(host.scene, "vtkMRMLLabelMapVolumeNode")
    return volumes.get_voxels(label_map.GetImageData()).copy()


def test_learned_features_are_the_default_if_the_model_has_them_and_the_papers_are_selectable(driver):
    clusters, review = driver.panel.clusters, driver.panel.controller.current_review
    assert clusters.get_clustering(review).features == (
        "paper" if load_mass_model(None).embedding is None else "learned"
    )
    driver.select_combo_item(driver.module_ui.featuresCombo, "Paper's features")
    driver.wait_until_idle()
    assert clusters.get_clustering(review).features == "paper"


def test_the_map_follows_the_threshold_slider(host, driver):
    automatic_map = get_label_map(host)
    for _ in range(4):
        driver.move_slider(driver.module_ui.thetaSlider, "PgUp")
    assert len(np.unique(get_label_map(host))) > len(np.unique(automatic_map))
    driver.click_widget(driver.module_ui.automaticButton)
    np.testing.assert_array_equal(get_label_map(host), automatic_map)


def test_a_clicked_cluster_becomes_a_finding_whose_kind_can_be_changed(driver):
    labels = driver.panel.clusters.get_clustering(driver.panel.controller.current_review).map_at()
    ras = labels.to_ras(np.argwhere(labels.array == TISSUE + 1)[0, ::-1])
    driver.click_widget(driver.module_ui.clusterToolButton)
    driver.click_at("Mammogram", ras)
    driver.wait_until_idle()
    assert contains_point(get_selected_finding(driver).outline, ras)
    driver.select_combo_item(driver.module_ui.kindCombo, "Calcifications")
    assert driver.read_table()[0]["Kind"] == "Calc."


def test_detection_by_the_papers_rules_uses_the_selected_method(driver):
    driver.click_widget(driver.module_ui.rulesCheck)
    driver.select_combo_item(driver.module_ui.methodCombo, "Distance")
    driver.wait_until_idle()
    driver.press_key("D")
    driver.wait_until_idle()
    assert driver.module_ui.featuresCombo.currentText == "Paper's features"
    assert "the paper's rules, on distance" in driver.ui.modelLabel.text


def test_collapsing_the_section_hides_the_map(driver):
    assert count_colored_pixels(driver) > 1000
    driver.click_widget(driver.module_ui.clustersToggle)
    assert count_colored_pixels(driver) < 100  # the view's name
