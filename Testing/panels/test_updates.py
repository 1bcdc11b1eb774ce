"""MRML observers drive the panels, and no timer runs while there is no work."""

import pytest

from Testing.panels.cases import load_study, open_ct_with_detections, paint_points
from Testing.panels.ui_queries import count_status_pixels, get_listed_findings, show_image
from Testing.scene.phantoms import create_small_ct, erase_half_of_mask


def count_idle_updates(driver, monkeypatch):
    """Return the number of updates in 300 ms, starting once the worker and the panel are idle."""
    driver.wait_until(lambda: not driver.panel.logic.worker.is_busy)
    driver.wait_until_idle()
    driver.process_events(100)
    calls, update_case = [], driver.panel.case_tracker.update_case
    monkeypatch.setattr(driver.panel.case_tracker, "update_case", lambda: calls.append(update_case()))
    driver.process_events(300)
    return len(calls)


@pytest.mark.parametrize("is_open", [True, False])
def test_an_idle_node_panel_does_not_update(host, driver, monkeypatch, is_open):
    open_ct_with_detections(host, driver)
    driver.press_key("N")
    if not is_open:
        host.select_module(None)
    assert count_idle_updates(driver, monkeypatch) == 0


def test_an_idle_mammography_panel_does_not_update(host, driver, monkeypatch, tmp_path):
    load_study(host, tmp_path)
    driver.open_module("MammoChaosSeg")
    paint_points(driver, "RCC", (-88, -44, 0))
    assert count_idle_updates(driver, monkeypatch) == 0


def test_a_segment_that_is_edited_in_another_module_is_measured_again(host, driver):
    open_ct_with_detections(host, driver)
    volume_mm3 = get_listed_findings(driver)[0].measurement.volume_mm3
    host.select_module(None)
    driver.wait_until_idle()
    erase_half_of_mask(driver.panel.controller.current_review, 1)
    driver.wait_until_idle()
    assert get_listed_findings(driver)[0].measurement.volume_mm3 < 0.7 * volume_mm3


def test_markups_leave_a_view_that_shows_another_volume_while_the_module_is_closed(host, driver):
    open_ct_with_detections(host, driver)
    other = show_image(host, create_small_ct(), "Other")
    host.show_volume(host.scene.GetFirstNodeByName("CT"))
    host.select_module(None)
    has_markups = []
    for volume in (host.scene.GetFirstNodeByName("CT"), other):
        host.show_volume(volume)
        driver.scroll_to("Red", (0, 0, 14))
        driver.wait_until_idle()
        has_markups.append(count_status_pixels(driver, "Red", "unreviewed") > 0)
    assert has_markups == [True, False]
