"""A suggested station is shown, and becomes part of the review only when the user confirms it."""

from dataclasses import replace

import pytest

from Testing.panels.cases import open_ct_with_detections
from Testing.panels.ui_queries import get_listed_findings
from Testing.scene.phantoms import create_small_ct, create_sphere_findings


@pytest.fixture(autouse=True)
def select_node_with_suggestion(host, driver):
    finding = replace(create_sphere_findings(create_small_ct())[0], suggested_station="7 subcarinal")
    open_ct_with_detections(host, driver, [finding])
    driver.press_key("N")


def get_stations(driver):
    """Return the station in the review, in the table and in the list."""
    review = get_listed_findings(driver)[0].review
    return review.station, driver.read_table()[0]["Site"], driver.module_ui.stationCombo.currentText


def test_accepting_a_node_leaves_its_suggestion_unconfirmed(driver):
    driver.press_key("A")
    assert get_stations(driver) == ("", "7 subcarinal?", "7 subcarinal")


def test_the_s_key_confirms_the_suggestion(driver):
    driver.press_key("S")
    assert get_stations(driver) == ("7 subcarinal",) * 3


def test_another_station_overrides_the_suggestion(driver):
    driver.select_combo_item(driver.module_ui.stationCombo, "5 subaortic")
    driver.press_key("S")
    assert get_stations(driver) == ("5 subaortic",) * 3
