"""Which widget receives a key."""

import pytest
from PySide6 import QtWidgets

from Testing.panels.cases import open_ct_with_detections
from Testing.panels.ui_queries import get_listed_findings


@pytest.fixture(autouse=True)
def first_node_selected(host, driver):
    open_ct_with_detections(host, driver)
    driver.press_key("N")


def get_statuses(driver):
    return [finding.review.status for finding in get_listed_findings(driver)]


def test_a_letter_typed_in_the_open_station_list_selects_a_station_of_the_selected_node(driver):
    driver.click_widget(driver.module_ui.stationCombo)
    driver.press_key("A")
    assert get_statuses(driver) == ["unreviewed"] * 2
    driver.press_key("Return")
    assert [row["Site"] for row in driver.read_table()] == ["Aortocaval", ""]


def test_an_open_menu_receives_its_mnemonic(host, driver):
    menu, triggered = QtWidgets.QMenu(host.window), []
    menu.addAction("E&xit").triggered.connect(lambda: triggered.append("exit"))
    menu.popup(host.window.rect.center())
    driver.press_key("X")
    menu.close()
    assert (triggered, get_statuses(driver)) == (["exit"], ["unreviewed"] * 2)


def test_a_key_in_a_modeless_dialog_decides_nothing(host, driver):
    dialog = QtWidgets.QDialog(host.window)
    dialog.show()
    driver.press_key("X", window=dialog)
    dialog.close()
    assert get_statuses(driver) == ["unreviewed"] * 2


def test_keys_work_from_an_undocked_panel_and_from_the_main_window(host, driver):
    host.dock.setFloating(True)
    driver.press_key("A", window=host.dock)
    driver.press_key("X", window=host.window)
    assert get_statuses(driver) == ["accepted", "rejected"]


def test_keys_reach_only_the_open_one_of_two_loaded_modules(driver):
    driver.open_module("MammoChaosSeg")
    driver.open_module("LymphNodeCAD")
    driver.select_row(0)
    driver.press_key("X")
    assert get_statuses(driver) == ["rejected", "unreviewed"]
