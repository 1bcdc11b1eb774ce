"""A RECIST read of three time points with mouse and keys, on the sample CT with simulated lesions."""

import csv
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import lesioncad
from lesioncad import Image, samples
from lesioncad.cli import simulated_follow_up
from lesioncad.review.saved_scan import SavedScan
from lesioncad.scene import follow_up_files
from lesioncad.scene.coroutines import run_to_completion
from Testing.export.dicom_readers import assert_valid
from Testing.imaging.writers import create_ct_slices, save_datasets
from Testing.panels.ui_queries import (
    count_status_pixels,
    dump_review,
    dump_review_in_subprocess,
    get_listed_findings,
    get_selected_finding,
    list_shown_volumes,
    read_timeline,
    show_image,
)

RIGHT = np.array([1.0, 0, 0])


def get_view(name):
    from lesioncad.panel.views import SliceView  # it needs the host's `qt`

    return SliceView(name)


def set_patient(ct, patient_digest):
    return Image(ct.array, ct.ijk_to_ras, replace(ct.source, patient_digest=patient_digest))


@cache
def simulate_patient():
    """Return the three scans at half the in-plane resolution, and the baseline's lung nodule and largest node."""
    sample = lesioncad.read_ct(samples.sample_ct())
    sample = Image(sample.array[:, ::2, ::2], sample.ijk_to_ras * [2, 2, 1, 1])
    baseline, lesions = simulated_follow_up.create_baseline(set_patient(sample, "aaaa"))
    scans = [baseline, *(simulated_follow_up.simulate_follow_up(baseline, lesions, week) for week in (8, 16))]
    return scans, lesions[:2]


@pytest.fixture
def patient():
    return simulate_patient()


def choose_prior(driver, text, *answers):
    with driver.expect_dialogs(*answers):
        driver.activate_combo_item(driver.module_ui.priorCombo, text)
        driver.wait_until_idle()


def select_lesion(driver, index):
    driver.select_row(index, table=driver.module_ui.timelineTable)
    driver.wait_until_idle()


def accept_all(driver):
    for index, row in enumerate(driver.read_table()):
        if row["Status"] in ("To do", "Uncertain"):
            driver.select_row(index)
            driver.press_key("X" if row["RECIST"] in ("New", "Normal") else "A")


def is_centered(view, finding):
    offset_mm = np.abs(view.center - np.mean(finding.measurement.long_caliper, axis=0))
    return bool((offset_mm < (1, 1, 0.1)).all())


def read_baseline(host, driver, ct, lesions):
    show_image(host, ct, "Baseline")
    driver.open_module("LymphNodeCAD")
    for key, lesion in zip("LC", lesions, strict=True):
        driver.press_key(key)
        driver.scroll_to("Red", lesion.ras)
        driver.click_at("Red", lesion.ras)
        driver.wait_until_idle()
        if key == "L":
            assert driver.read_table()[0]["Site"] == "Lung?"
        driver.press_key("T")
    driver.press_key("Esc")
    nodule, node = get_listed_findings(driver)
    assert (nodule.kind, nodule.review.organ, node.kind) == ("lesion", "Lung", "node")
    expected_mm = int(nodule.long_axis_mm + 0.5) + int(node.short_axis_mm + 0.5)
    assert driver.module_ui.sumLabel.text == f"Sum of diameters: {expected_mm} mm (lesion 1, node 2)"
    return nodule, node


def check_linked_views(driver, priors):
    current_view, prior_view = get_view("Red"), get_view("Yellow")
    assert list_shown_volumes() == ["Week 8", "Baseline"]
    for index, prior in enumerate(priors):
        select_lesion(driver, index)
        assert get_selected_finding(driver).id == prior.id
        assert is_centered(current_view, get_selected_finding(driver)) and is_centered(prior_view, prior)
        assert count_status_pixels(driver, "Yellow", "accepted") and count_status_pixels(driver, "Red", "unreviewed")
    for leader, follower in ((current_view, prior_view), (prior_view, current_view)):
        start = follower.center
        driver.turn_wheel(leader.name, 4)
        driver.wait_until_idle()
        assert abs(follower.center[2] - start[2]) == pytest.approx(4 * 2.5, abs=2.6)
    driver.press_key("2")
    assert prior_view.volume.GetDisplayNode().GetLevel() == -600
    driver.press_key("1")


def test_three_time_points(host, driver, patient, tmp_path):
    (baseline, week_8, week_16), lesions = patient
    week_8_scene = tmp_path / "week8.mrb"
    priors = read_baseline(host, driver, baseline, lesions)
    ui = driver.module_ui

    show_image(host, week_8, "Week 8")
    driver.wait_until_idle()
    choose_prior(driver, "2020-01-06, Baseline")
    check_linked_views(driver, priors)
    driver.click_widget(ui.confirmResponseButton)
    assert "undecided findings: 1, 2" in driver.ui.messageLabel.text
    driver.press_key("D")
    driver.wait_until_idle()
    assert [row["RECIST"] for row in driver.read_table()].count("Target") == 2
    accept_all(driver)
    assert get_listed_findings(driver)[1].short_axis_mm < 14.5
    assert read_timeline(driver)["Response"] == ["", "PR?"]
    assert driver.panel.status.state == "marked" and "Confirm the response" in driver.panel.status.text
    driver.click_widget(ui.confirmResponseButton)
    assert driver.panel.status.state == "reviewed"
    assert read_timeline(driver)["Response"] == ["", "PR"]
    with driver.expect_dialogs(week_8_scene):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until_idle()

    host.close_scene()
    show_image(host, week_16, "Week 16")
    driver.wait_until_idle()
    choose_prior(driver, "A saved review (.mrb)…", week_8_scene)
    assert list_shown_volumes() == ["Week 16", "Week 8"]
    accept_all(driver)
    driver.click_widget(ui.confirmResponseButton)
    timeline = read_timeline(driver)
    assert timeline["Response"] == ["", "PR", "PD"]
    sums_mm = list(map(int, timeline["Sum of targets"]))
    assert sums_mm == pytest.approx(np.multiply(sums_mm[0], (1, 0.6, 0.9)), abs=5)
    assert f"nadir of {sums_mm[1]} mm" in ui.responseLabel.text
    driver.press_key("Ctrl+Z")
    assert read_timeline(driver)["Response"][2] == "PD?"
    driver.press_key("Ctrl+Y")

    with driver.expect_dialogs(tmp_path / "week16.mrb"):
        driver.click_widget(driver.ui.saveButton)
    driver.wait_until_idle()
    assert dump_review_in_subprocess("LymphNodeCAD", tmp_path / "week16.mrb") == [dump_review(driver)] * 2
    for button in (driver.ui.reportButton, driver.ui.csvButton):
        with driver.expect_dialogs(tmp_path):
            driver.click_widget(button)
        driver.wait_until_idle()
    (table_path,) = tmp_path.glob("*/findings.csv")
    rows = list(csv.DictReader(table_path.read_text("utf-8-sig").splitlines()))
    assert [row["id"] for row in rows] == [prior.id for prior in priors]
    assert "RECIST 1.1 response: progressive disease" in table_path.with_name("report.html").read_text("utf-8")
    source_directory = save_datasets(tmp_path / "source", create_ct_slices(week_16, intercept=0, dtype=np.int16))
    with driver.expect_dialogs(True, source_directory, tmp_path):
        driver.click_widget(driver.ui.dicomButton)
    driver.wait_until_idle()
    assert_valid([table_path.with_name(name) for name in ("seg.dcm", "sr.dcm")])


@pytest.fixture
def baseline_scene(patient, tmp_path):
    (baseline, *_), lesions = patient
    state = simulated_follow_up.create_baseline_review(lesions)
    follow_up_files.write_history(tmp_path / "baseline.mrb", [SavedScan("Baseline", "an id", baseline, state)])
    return tmp_path / "baseline.mrb"


def test_another_patient_is_paired_only_after_a_warning_and_links_can_be_edited(host, driver, patient, baseline_scene):
    show_image(host, set_patient(patient[0][2], "bbbb"), "Week 16")
    driver.open_module("LymphNodeCAD")
    ui = driver.module_ui
    choose_prior(driver, "A saved review (.mrb)…", baseline_scene, False)
    assert "DIFFERENT patient" in driver.dialog_texts[-1]
    assert (host.scene.GetNumberOfNodesByClass("vtkMRMLScalarVolumeNode"), ui.priorCombo.currentText) == (1, "None")
    choose_prior(driver, "A saved review (.mrb)…", baseline_scene, True)
    tracked = read_timeline(driver)

    select_lesion(driver, 0)
    prior_state = driver.panel.follow_up.prior.state
    end = np.array(prior_state.findings[0].measurement.long_caliper[0])
    driver.drag_mouse("Yellow", end, end + 4 * RIGHT, end + 8 * RIGHT)
    driver.wait_until_idle()
    assert driver.panel.follow_up.prior.state is prior_state

    driver.select_combo_item(ui.linkCombo, "None: it is new")
    assert (read_timeline(driver)["Lesion 1, target"][1], read_timeline(driver)["Response"][1]) == ("not found", "NE?")
    assert driver.read_table()[1]["RECIST"] == "New"
    driver.select_combo_item(ui.linkCombo, "Lesion 1")
    assert read_timeline(driver)["Sum of targets"] == tracked["Sum of targets"]

    center = np.mean(get_selected_finding(driver).measurement.long_caliper, axis=0)
    driver.click_widget(driver.ui.splitButton)
    driver.drag_mouse("Red", center - 20 * RIGHT, center, center + 20 * RIGHT)
    driver.press_key("Esc")
    assert read_timeline(driver)["Lesion 1, target"][1].endswith("(2 parts)")
    driver.select_row(2)
    driver.select_row(0, extend_selection=True)
    driver.click_widget(driver.ui.mergeButton)
    assert read_timeline(driver)["Sum of targets"] == tracked["Sum of targets"]

    select_lesion(driver, 1)
    driver.select_combo_item(ui.absenceCombo, "Too small to measure (5 mm)")
    assert read_timeline(driver)["Node 2, target"][1] == "5 (too small)"
    driver.click_widget(ui.progressionCheck)
    assert read_timeline(driver)["Response"][1] == "PD?"

    driver.select_combo_item(ui.timePointCombo, "Baseline, 2020-01-06")
    driver.wait_until_idle()
    assert list_shown_volumes() == ["Baseline"] * 3
    driver.select_row(0)
    driver.press_key("T")
    driver.select_combo_item(ui.timePointCombo, "Follow-up 1, 2020-04-27")
    driver.wait_until_idle()
    assert (driver.read_table()[0]["RECIST"], read_timeline(driver)["Sum of targets"][1]) == ("Non-target", "5")

    while driver.ui.undoButton.enabled:
        driver.press_key("Ctrl+Z")
    driver.wait_until_idle()
    assert (driver.read_table(), ui.priorCombo.currentText, ui.timelineTable.visible) == ([], "None", False)
    assert list_shown_volumes() == ["Week 16"] * 3
    assert not get_view("Yellow").is_axial


def test_a_deleted_prior_gives_no_response(host, driver, patient, baseline_scene):
    volume = show_image(host, patient[0][1], "Week 8")
    driver.open_module("LymphNodeCAD")
    logic = driver.panel.logic
    prior = run_to_completion(logic.add_history_async(follow_up_files.read_history(baseline_scene)))
    assert logic.track(volume, prior.volume).time_points[1].response.category == "PR"
    with pytest.raises(lesioncad.InputError, match="earlier scan"):
        logic.track(prior.volume, volume)
    driver.wait_until_idle()
    host.scene.RemoveNode(prior.volume)
    driver.wait_until_idle()
    assert "is not in the scene" in driver.module_ui.sumLabel.text and not driver.module_ui.responseBox.visible
    choose_prior(driver, "A saved review (.mrb)…", baseline_scene)
    assert (len(driver.read_table()), read_timeline(driver)["Response"]) == (2, ["", "PR?"])
