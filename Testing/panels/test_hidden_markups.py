"""Hiding the markups changes the views, but not what File > Save stores."""

from lesioncad.scene import review_nodes
from Testing.host.save_dialog import open_without_extension, save_with_dialog
from Testing.panels.cases import paint_points
from Testing.panels.ui_queries import count_status_pixels, show_image
from Testing.scene.phantoms import create_small_ct


def test_markups_hidden_by_the_panel_are_saved_visible(host, driver, tmp_path):
    show_image(host, create_small_ct())
    driver.open_module("LymphNodeCAD")
    driver.scroll_to("Red", (0, 0, 24))
    paint_points(driver, "Red", (-10, -10, 24))
    driver.press_key("H")
    driver.wait_until_idle()
    assert count_status_pixels(driver, "Red", "accepted") == 0
    scene = open_without_extension(save_with_dialog(host.scene, tmp_path))
    (parameter_node,) = review_nodes.list_parameter_nodes(scene)
    assert all(parameter_node.GetNodeReference(role).GetDisplayVisibility() for role in ("outlines", "fiducials"))
    driver.press_key("H")
    driver.wait_until_idle()
    assert count_status_pixels(driver, "Red", "accepted") > 0
