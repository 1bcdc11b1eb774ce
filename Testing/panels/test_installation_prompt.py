import os

import pytest

from lesioncad.worker import install
from Testing.panels.ui_queries import count_status_pixels, get_selected_finding, show_image


@pytest.fixture
def phantom(host):
    from lesioncad.panel.self_test import create_node_phantom  # the host must be there first

    ct = create_node_phantom()
    show_image(host, ct)
    return ct


@pytest.fixture
def empty_packages_directory(monkeypatch, tmp_path):
    """Provide neither installed packages nor a package index."""
    monkeypatch.setenv("LESIONCAD_PACKAGES", str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setattr(install, "is_ready", install.is_installed)


def test_a_first_click_segments_a_node(driver, phantom):
    """Testing/worker runs this where there are only Slicer's packages, so that the question really comes."""
    driver.open_module("LymphNodeCAD")
    with driver.expect_dialogs(*[True] * (not install.is_ready())):
        driver.click_widget(driver.ui.clickButton)
    driver.click_at("Red", phantom.get_corners().mean(0))
    driver.wait_until_idle()
    assert get_selected_finding(driver).short_axis_mm == pytest.approx(16, abs=3), driver.ui.statusLabel.text
    assert count_status_pixels(driver, "Red", "unreviewed") > 30


@pytest.mark.parametrize("is_confirmed", [False, True])
def test_a_declined_or_failed_installation_shows_offline_instructions(
    driver, phantom, empty_packages_directory, tmp_path, is_confirmed
):
    driver.open_module("LymphNodeCAD")
    with driver.expect_dialogs(is_confirmed):
        driver.click_widget(driver.ui.detectButton)
    assert (driver.panel.status.state == "running") == is_confirmed
    driver.wait_until_idle()
    assert str(tmp_path) in driver.dialog_texts[0]
    assert driver.panel.status.state == "failed"
    assert "without a network" in driver.ui.statusLabel.text
    assert list(tmp_path.iterdir()) == []
    assert driver.ui.detectButton.enabled


def test_cancelling_an_installation_leaves_no_files(driver, phantom, empty_packages_directory, tmp_path):
    driver.open_module("LymphNodeCAD")
    with driver.expect_dialogs(True):
        driver.click_widget(driver.ui.detectButton)
    driver.click_widget(driver.ui.cancelButton)
    assert (driver.panel.status.state, list(tmp_path.iterdir())) == ("ready", [])


def test_a_save_neither_waits_for_the_installation_nor_fails_with_it(
    driver, phantom, empty_packages_directory, tmp_path
):
    driver.open_module("LymphNodeCAD")
    with driver.expect_dialogs(True):
        driver.click_widget(driver.ui.detectButton)
    with driver.expect_dialogs(tmp_path / "review.mrb"):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until_idle()
    assert (tmp_path / "review.mrb").stat().st_size > 0
