import numpy as np
import pytest

from lesioncad import Finding
from lesioncad.review.mask_operations import rasterize_stroke
from Testing.panels.cases import ORIENTATIONS, load_png, load_study, write_view
from Testing.panels.ui_queries import show_image
from Testing.scene.phantoms import create_small_ct


def test_a_study_is_displayed_in_standard_orientation_for_every_stored_orientation(host, driver, tmp_path):
    driver.open_module("MammoChaosSeg")
    volumes = load_study(host, tmp_path)
    driver.wait_until_idle()
    for side, view in ORIENTATIONS:
        pixels = driver.grab_pixels(side + view)[:, :: 1 if side == "L" else -1].min(2)
        assert pixels[len(pixels) // 2, 2] > 30, "the chest wall is against the middle"
        row, column = np.median(np.argwhere(pixels > pixels[len(pixels) // 2, 2] + 20), 0) / len(pixels)
        assert (row, column) == pytest.approx((110 / 400, 80 / 400), abs=0.03)
    assert [volume.GetSpacing() for volume in volumes] == [pytest.approx((0.4, 0.4, 1))] * 4
    assert "magnification" in driver.module_ui.pixelLabel.text


def test_another_patients_view_is_never_hung_with_the_study(host, driver, tmp_path):
    load_study(host, tmp_path)
    driver.open_module("MammoChaosSeg")
    other = host.load_volume(write_view(tmp_path / "other.dcm", "L", "CC", "1.2.4"))
    driver.wait_until_idle()
    assert [review.volume for review in driver.panel.controller.reviews] == [other]
    driver.click_widget(driver.module_ui.studyButton)
    assert "one patient" in driver.ui.messageLabel.text
    assert not driver.module_ui.studyButton.checked


def test_a_ct_is_never_shown_in_a_mirrored_view(host, driver, tmp_path):
    load_study(host, tmp_path)
    driver.open_module("MammoChaosSeg")
    driver.open_module("LymphNodeCAD")
    assert "not a CT" in driver.ui.statusLabel.text
    ct = show_image(host, create_small_ct())
    driver.wait_until(lambda: host.views.sliceWidget("Red").visible)
    driver.wait_until_idle()
    assert driver.panel.controller.current_review.volume is ct
    assert host.views.sliceWidget("Red").mrmlSliceNode().GetOrientation() == "Axial"
    assert not host.views.sliceWidget("LCC").visible


def test_an_rgb_image_is_oriented_by_the_selected_side(host, driver, tmp_path):
    load_png(host, tmp_path / "film.png")
    driver.open_module("MammoChaosSeg")
    driver.type_into(driver.module_ui.pixelSpin, "0.4")
    driver.click_widget(driver.module_ui.pixelButton)
    driver.wait_until_idle()
    assert driver.panel.status.state == "ready"
    assert "too coarse" in driver.module_ui.pixelLabel.text
    for side, is_at_left in (("Left", True), ("Right", False)):
        driver.select_combo_item(driver.module_ui.sideCombo, side)
        driver.wait_until_idle()
        pixels = driver.grab_pixels("Mammogram").min(2)
        assert (np.argwhere(pixels > 30)[:, 1].mean() < pixels.shape[1] / 2) == is_at_left


def test_a_changed_pixel_size_takes_effect_only_after_enter_or_set(host, driver, tmp_path):
    volume = load_png(host, tmp_path / "film.png")
    driver.open_module("MammoChaosSeg")
    driver.type_into(driver.module_ui.pixelSpin, "0.4")
    driver.wait_until_idle()
    assert (driver.panel.status.state, volume.GetSpacing()[0]) == ("ready", 0.4)
    assert not driver.module_ui.pixelSpin.hasFocus()
    driver.move_slider(driver.module_ui.pixelSpin, "Up")
    driver.ui.table.setFocus()
    driver.wait_until_idle()
    assert "still by 0.4 mm" in driver.module_ui.pixelLabel.text
    for _ in range(2):
        driver.click_widget(driver.module_ui.pixelButton)
        driver.wait_until_idle()
        assert volume.GetSpacing()[0] == driver.module_ui.pixelSpin.value == pytest.approx(0.405)
        assert "given by the user" in driver.module_ui.pixelLabel.text


def test_detect_on_all_views_excludes_the_previous_patients_view(host, driver, tmp_path):
    host.load_volume(write_view(tmp_path / "last.dcm", "L", "CC", "1.2.3"))
    volume = host.load_volume(write_view(tmp_path / "this.dcm", "R", "CC", "1.2.4"))
    driver.open_module("MammoChaosSeg")
    driver.click_widget(driver.module_ui.detectAllButton)
    driver.wait_until_idle()
    assert [review.volume for review in driver.panel.logic.get_reviews() if review.state.detection_run] == [volume]
    assert [review.volume for review in driver.panel.controller.reviews] == [volume]
    assert "Four views" in driver.ui.messageLabel.text


def test_enter_applies_the_shown_pixel_size_to_the_views_that_lack_one(host, driver, tmp_path):
    load_png(host, tmp_path / "R_CC.png")
    driver.open_module("MammoChaosSeg")
    driver.type_into(driver.module_ui.pixelSpin, "0.4")
    second = load_png(host, tmp_path / "L_CC.png")
    driver.wait_until_idle()
    driver.click_widget(driver.module_ui.studyButton)
    driver.wait_until_idle()
    driver.click_at("RCC", (-40, -80, 0))
    assert (driver.panel.status.state, driver.module_ui.pixelSpin.value) == ("question", 0.4)
    driver.type_into(driver.module_ui.pixelSpin, "0.4")
    driver.wait_until_idle()
    assert (driver.panel.status.state, second.GetSpacing()[0]) == ("ready", 0.4)


def test_entering_a_birads_category_accepts_the_finding(host, driver, tmp_path):
    load_png(host, tmp_path / "film.png")
    driver.open_module("MammoChaosSeg")
    driver.type_into(driver.module_ui.pixelSpin, "0.4")
    driver.click_widget(driver.ui.paintButton)
    driver.click_at("Mammogram", (-32, -44, 0))
    driver.press_key("A")
    assert driver.read_table()[0]["Status"] == "To do"
    driver.select_combo_item(driver.module_ui.biradsCombo, "4A")
    assert driver.read_table()[0].items() >= {"Status": "Accepted", "BI-RADS": "4A"}.items()


def test_suspicion_is_shown_as_a_rank_across_the_study_and_never_as_birads(host, driver, tmp_path):
    load_study(host, tmp_path)
    driver.open_module("MammoChaosSeg")
    for review, suspicion in zip(driver.panel.controller.reviews, (0.2, 0.9, None, 0.5), strict=True):
        image = review.image.load()
        mask = rasterize_stroke(image, [image.get_corners().mean(0)], 5)
        review.apply_state(review.state.add_finding(Finding.from_mask("mass", 0.7, image, mask, suspicion=suspicion)))
    driver.wait_until_idle()
    assert [(row["Rank"], row["BI-RADS"]) for row in driver.read_table()] == [
        ("3rd", ""),
        ("1st", ""),
        ("", ""),
        ("2nd", ""),
    ]
