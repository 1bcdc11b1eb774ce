"""The longest event loop stalls while the panel saves a case, opens the next one and tracks, on the test host."""

import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from lesioncad.findings.json_file import write_findings
from lesioncad.review.state import replace_review_fields
from lesioncad.scene.saving import write_scene
from Testing.benchmarks import inputs
from Testing.benchmarks.export_probe import create_findings
from Testing.benchmarks.measure import BenchmarkRow, create_time_limit_row, format_duration
from Testing.benchmarks.panels import measure_longest_stall
from Testing.host.application import get_host
from Testing.host.ui_driver import UiDriver

SLICE_COUNT, FINDING_COUNT = 300, 5
LABEL = f"{SLICE_COUNT} slices, {FINDING_COUNT} findings"


def run_benchmarks():
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    host = get_host()
    driver = UiDriver(host)
    ct = inputs.create_ct(SLICE_COUNT)
    findings = create_findings(ct, FINDING_COUNT)
    with tempfile.TemporaryDirectory() as directory_name:
        for name in "abc":
            (directory := Path(directory_name, name)).mkdir()
            write_findings(directory / "findings.json", findings)
            write_scene(directory / "scene.mrb", ct, findings, name=name)
        driver.open_module("LymphNodeCAD")
        with driver.expect_dialogs(directory_name):
            driver.click_widget(driver.panel.work_list.ui.openCohortButton)
        driver.wait_until_idle()
        driver.wait_until(lambda: not driver.panel.logic.worker.is_busy)
        for _ in range(2):  # the first case also initializes the renderers
            for key in "GNA":
                driver.press_key(key)
                driver.wait_until_idle()
            driver.wait_until(lambda: not driver.panel.logic.worker.is_busy)
        yield from _benchmark_actions(driver, Path(directory_name, "copy.mrb"))
        yield _benchmark_tracking(driver, ct, findings, Path(directory_name, "prior.mrb"))
    host.unload_modules()


def _benchmark_actions(driver, copy_path):
    stall_s = measure_longest_stall(driver, lambda: driver.press_key("A"))
    yield BenchmarkRow(f"Longest stall: accept and show the next finding, {LABEL}", format_duration(stall_s))
    actions = {
        "save": lambda: driver.panel.controller.run_action(driver.panel._files.start_saving, copy_path),
        "next case": lambda: driver.press_key("G"),
    }
    for name, action in actions.items():
        driver.press_key("A")  # a change to save
        driver.wait_until_idle()
        start = time.perf_counter()
        stall_s = measure_longest_stall(driver, action)
        duration = format_duration(time.perf_counter() - start)
        yield create_time_limit_row(f"Longest stall: {name} ({duration} in all), {LABEL}", stall_s, 0.1)


def _benchmark_tracking(driver, ct, findings, path):
    """Track the accepted `findings` from a saved prior, which is `ct` without its last slice."""
    accepted = [replace_review_fields(finding, status="accepted") for finding in findings]
    write_scene(path, ct.crop(np.s_[:-1, :, :]), accepted, name="prior")
    combo = driver.module_ui.priorCombo

    def choose_prior():
        # Opening Qt's dialogs is not timed.
        with patch.multiple("lesioncad.panel.widgets", ask_open_path=lambda *_: path, ask_confirmation=lambda *_: True):
            driver.activate_combo_item(combo, "A saved review (.mrb)…")
            driver.wait_until(lambda: driver.panel.controller.current_review.state.follow_up)

    start = time.perf_counter()
    stall_s = measure_longest_stall(driver, choose_prior)
    duration = format_duration(time.perf_counter() - start)
    return create_time_limit_row(
        f"Longest stall: read a saved prior and track ({duration} in all), {LABEL}", stall_s, 0.1
    )
