"""The case stays whole under every layout, and the user's layout is restored."""

import pytest

from lesioncad.scene import saving
from Testing.host import dicom_module
from Testing.panels.cases import load_png, load_study, paint_points, write_view
from Testing.panels.ui_queries import get_listed_findings, get_selected_finding, show_image
from Testing.scene.phantoms import create_small_ct

SPOT_RAS = (-0.4 * 219, -0.4 * 110, 0)  # in both CC views of `load_study`


def get_visible_views(host):
    return sorted(name for name in host.views.sliceViewNames() if host.views.sliceWidget(name).visible)


def count_searched(driver):
    return sum(review.state.detection_run is not None for review in driver.panel.logic.get_reviews())


@pytest.fixture
def maximized_study(host, driver, tmp_path):
    load_study(host, tmp_path)
    driver.open_module("MammoChaosSeg")
    paint_points(driver, "LCC", SPOT_RAS)
    driver.double_click_at("RCC", (-20, -20, 0))  # at SPOT_RAS, the nipple's handle would take the click
    driver.wait_until_idle()
    assert get_visible_views(host) == ["RCC"]


def test_detect_on_all_views_searches_the_views_behind_a_maximized_one(driver, maximized_study):
    driver.click_widget(driver.module_ui.detectAllButton)
    driver.wait_until_idle()
    assert count_searched(driver) == 4


def test_the_banner_counts_the_views_behind_a_maximized_one(driver, maximized_study):
    assert "1 finding reviewed" in driver.ui.statusLabel.text
    assert "4 of the 4 images" in driver.ui.statusLabel.text


def test_exports_include_the_views_behind_a_maximized_one(driver, maximized_study, tmp_path):
    with driver.expect_dialogs(tmp_path):
        driver.click_widget(driver.ui.csvButton)
    driver.wait_until_idle()
    assert len(list(tmp_path.glob("*/findings.csv"))) == 1


def test_selecting_a_finding_behind_a_maximized_view_shows_its_view(host, driver, maximized_study):
    driver.press_key("N")
    driver.wait_until_idle()
    assert get_visible_views(host) == ["LCC"]
    assert min(host.views.sliceWidget("LCC").mrmlSliceNode().GetFieldOfView()[:2]) == pytest.approx(70, abs=1)


def test_a_ct_replaces_a_maximized_mammogram_with_the_earlier_layout(host, driver, maximized_study):
    show_image(host, create_small_ct())
    driver.wait_until_idle()
    assert get_visible_views(host) == ["Green", "Red", "Yellow"]


def test_a_single_view_still_lists_the_whole_study(host, driver, tmp_path):
    load_study(host, tmp_path)
    driver.open_module("MammoChaosSeg")
    paint_points(driver, "LCC", SPOT_RAS)
    driver.click_at("RCC", SPOT_RAS)
    driver.click_widget(driver.module_ui.studyButton)
    driver.wait_until_idle()
    assert (get_visible_views(host), [row["View"] for row in driver.read_table()]) == (["Mammogram"], ["L CC"])
    driver.press_key("N")
    driver.wait_until_idle()
    assert host.views.sliceWidget("Mammogram").mrmlSliceCompositeNode().GetBackgroundVolumeID() == (
        driver.panel.controller.selected_rows[0].review.volume.GetID()
    )


def test_a_double_click_with_the_paint_tool_is_a_stroke(host, driver, tmp_path):
    load_study(host, tmp_path)
    driver.open_module("MammoChaosSeg")
    driver.click_widget(driver.ui.paintButton)
    driver.double_click_at("RCC", (-20, -20, 0))  # at SPOT_RAS, the nipple's handle would take the click
    driver.wait_until_idle()
    assert get_listed_findings(driver) == [get_selected_finding(driver)]
    assert len(get_visible_views(host)) == 4


def test_a_layout_without_slice_views_keeps_the_case(host, driver):
    show_image(host, create_small_ct())
    driver.open_module("LymphNodeCAD")
    driver.scroll_to("Red", (0, 0, 24))
    paint_points(driver, "Red", (-10, -10, 24))
    host.views.node.SetViewArrangement(host.views.node.SlicerLayoutOneUp3DView)
    driver.wait_until_idle()
    assert len(driver.read_table()) == 1


@pytest.mark.parametrize(
    ("names", "expected_views"),
    [
        (["R_CC", "L_CC", "R_ML", "L_ML"], ["LCC", "LML", "RCC", "RML"]),
        (["R_CC", "R_XCCL", "unlabeled"], ["LCC", "LXCCL", "MG1", "MG2", "RCC", "RXCCL"]),
    ],
)
def test_every_loaded_view_is_hung_and_searched(host, driver, tmp_path, names, expected_views):
    for name in names:
        load_png(host, tmp_path / f"{name}.png")
    driver.open_module("MammoChaosSeg")
    driver.click_widget(driver.module_ui.studyButton)
    driver.wait_until_idle()
    driver.type_into(driver.module_ui.pixelSpin, "0.4")
    driver.wait_until_idle()
    driver.click_widget(driver.module_ui.detectAllButton)
    driver.wait_until_idle()
    assert (get_visible_views(host), count_searched(driver)) == (expected_views, len(names))


def test_a_repeated_view_is_hung_beside_the_first(host, driver, tmp_path):
    load_study(host, tmp_path)
    driver.open_module("MammoChaosSeg")
    host.load_volume(write_view(tmp_path / "repeat.dcm", "R", "CC", "1.2.3"))
    driver.wait_until_idle()
    assert len(driver.panel.controller.reviews) == 5
    assert {"RCC", "RCC2"} <= set(get_visible_views(host))


@pytest.mark.parametrize("is_reopened", [False, True])
def test_a_ct_from_the_dicom_browser_opens_in_the_earlier_layout(host, driver, tmp_path, is_reopened):
    load_study(host, tmp_path)
    driver.open_module("MammoChaosSeg")
    if is_reopened:
        saving.save_scene(host.scene, tmp_path / "study.mrb")
        host.close_scene()
        saving.load_scene(host.scene, tmp_path / "study.mrb")
        driver.wait_until_idle()
    with host.show_dicom_browser():
        driver.process_events(300)
    show_image(host, create_small_ct())
    driver.open_module("LymphNodeCAD")
    assert get_visible_views(host) == ["Green", "Red", "Yellow"]


def test_views_that_slicer_stacked_into_one_volume_are_hung_separately(host, driver, tmp_path, monkeypatch):
    files = [write_view(tmp_path / f"{side}.dcm", side, "CC", "1.2.3") for side in "RL"]
    dicom_module.install_database(monkeypatch, files)
    host.show_volume(dicom_module.load_series(host.scene, files))
    driver.open_module("MammoChaosSeg")
    assert (get_visible_views(host), driver.panel.status.state) == (["LCC", "RCC"], "ready")
