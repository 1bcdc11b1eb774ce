"""python -m Testing.panels.screenshots [NAME...]: writes the images in Resources/Screenshots, on the samples."""

import os
import sys
from pathlib import Path

import lesioncad
from lesioncad import samples
from lesioncad.cli import simulated_follow_up
from lesioncad.imaging.masks import contains_point
from lesioncad.training.nodes.blending_insertion import insert_demo_nodes
from Testing.host.application import get_host
from Testing.host.ui_driver import UiDriver
from Testing.panels.ui_queries import get_listed_findings, show_image

OUTPUT_DIRECTORY = Path(__file__).parents[2] / "Resources" / "Screenshots"


def review_nodes(host, driver):
    ct, nodes = insert_demo_nodes(lesioncad.read_ct(samples.sample_ct()))
    show_image(host, ct, "Sample CT with simulated nodes")
    driver.open_module("LymphNodeCAD")
    driver.press_key("D")
    driver.wait_until_idle()
    true_positive_rows = [
        row
        for row, finding in enumerate(get_listed_findings(driver))
        if any(contains_point(finding.outline, node.ras) for node in nodes)
    ]
    for row in true_positive_rows[1::-1]:
        driver.select_row(row)
        driver.press_key("T" if get_listed_findings(driver)[row].recist_category == "measurable" else "A")
    driver.select_row(true_positive_rows[0])
    driver.click_widget(driver.module_ui.viewsToggle)


def review_follow_up(host, driver):
    baseline, lesions = simulated_follow_up.create_baseline(lesioncad.read_ct(samples.sample_ct()))
    prior = show_image(host, baseline, "Week 0")
    driver.open_module("LymphNodeCAD")
    driver.panel.controller.current_review.apply_state(simulated_follow_up.create_baseline_review(lesions))
    for week in simulated_follow_up.SCALES_BY_WEEK:
        volume = show_image(host, simulated_follow_up.simulate_follow_up(baseline, lesions, week), f"Week {week}")
        driver.panel.logic.track(volume, prior)
        driver.wait_until_idle()
        driver.select_row(0)
        for _ in lesions:
            driver.press_key("A")
        if week != max(simulated_follow_up.SCALES_BY_WEEK):
            driver.click_widget(driver.module_ui.confirmResponseButton)
        prior = volume
    driver.select_row(0)
    driver.press_key("2")


def review_study(host, driver):
    for name, path in samples.sample_mammograms().items():
        if name.startswith("malignant"):
            host.load_volume(path)
    driver.open_module("MammoChaosSeg")
    driver.click_widget(driver.module_ui.studyButton)
    driver.wait_until_idle()
    driver.type_into(driver.module_ui.pixelSpin, str(samples.MAMMOGRAM_PIXEL_MM))
    driver.click_widget(driver.module_ui.pixelButton)
    driver.wait_until_idle()
    driver.click_widget(driver.module_ui.detectAllButton)
    driver.wait_until_idle()
    scores = [finding.score for finding in get_listed_findings(driver)]
    driver.select_row(scores.index(max(scores)))


def main():
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    host = get_host()
    driver = UiDriver(host)
    reviews = {"LymphNodeCAD": review_nodes, "FollowUp": review_follow_up, "MammoChaosSeg": review_study}
    for name in sys.argv[1:] or reviews:
        host.window.resize(*((1600, 1240) if name == "FollowUp" else (1280, 1010)))
        reviews[name](host, driver)
        driver.wait_until_idle()
        host.window.grab().save(str(OUTPUT_DIRECTORY / f"{name}.png"))
        host.close_scene()
    host.unload_modules()


main()
