"""Panel latency on the test host: from a click to the rendered contour, and the longest event loop stall."""

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from PySide6 import QtCore

from lesioncad.scene import volumes
from lesioncad.training.nodes.blending_insertion import insert_demo_nodes
from Testing.benchmarks import inputs
from Testing.benchmarks.measure import BenchmarkRow, create_time_limit_row, format_duration, measure_seconds
from Testing.host.application import get_host
from Testing.host.ui_driver import UiDriver
from Testing.panels.ui_queries import count_status_pixels


def run_benchmarks():
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    host = get_host()
    driver = UiDriver(host)
    ct, nodes = insert_demo_nodes(inputs.create_ct(slice_count=600))
    host.show_volume(volumes.add_volume(host.scene, ct, "CT"))
    yield from _benchmark_module(driver, "LymphNodeCAD", "600-slice CT", "Red", [node.ras for node in nodes])
    host.close_scene()

    mammogram = inputs.create_mammogram()
    host.show_volume(volumes.add_volume(host.scene, mammogram, "Mammogram"))
    _, row_count, column_count = mammogram.array.shape
    points = mammogram.to_ras([(0.25 * column_count, fraction * row_count, 0) for fraction in (0.4, 0.5, 0.6, 0.7)])
    yield from _benchmark_module(driver, "MammoChaosSeg", "3328 x 4096 mammogram", "Mammogram", points)
    driver.click_widget(driver.module_ui.clustersToggle)
    driver.wait_until_idle()
    step_s = measure_seconds(lambda: (driver.move_slider(driver.module_ui.thetaSlider, "PgUp"), _repaint_views(driver)))
    yield BenchmarkRow("Panel: cluster threshold to the screen", format_duration(step_s))
    host.unload_modules()


def _benchmark_module(driver, module, image_label, view, points):
    driver.open_module(module)
    driver.press_key("C")
    times = [_time_click(driver, view, ras) for ras in (*points, *points)]
    driver.press_key("Esc")
    yield create_time_limit_row(f"Panel: click to visible contour, {image_label}", statistics.median(times), 0.2)
    yield BenchmarkRow(f"Panel: the first such click, {image_label}", format_duration(times[0]))

    driver.panel.controller.current_review.volume.GetImageData().Modified()  # forces Detect to read and send it
    start = time.perf_counter()
    stall_s = measure_longest_stall(driver, lambda: driver.press_key("D"))
    yield BenchmarkRow(
        f"Panel: Detect to all findings drawn, {image_label}", format_duration(time.perf_counter() - start)
    )
    yield create_time_limit_row(f"Panel: longest stall of the event loop during Detect, {image_label}", stall_s, 0.1)
    stall_s = measure_longest_stall(driver, lambda: driver.move_slider(driver.ui.sensitivitySlider, "End"))
    yield BenchmarkRow(
        f"Panel: longest stall while the slider shows {len(driver.read_table())} findings, {image_label}",
        format_duration(stall_s),
    )
    yield BenchmarkRow(
        f"Panel: next finding to the screen, {image_label}",
        format_duration(measure_seconds(lambda: (driver.press_key("N"), _repaint_views(driver)))),
    )
    with tempfile.TemporaryDirectory() as directory:
        save_s = measure_seconds(lambda: driver.panel.logic.save(Path(directory, "review.mrb")), repeat_count=1)
    yield BenchmarkRow(f"Panel: saving the scene, {image_label}", format_duration(save_s))


def _time_click(driver, view, ras):
    driver.scroll_to(view, ras)
    driver.wait_until_idle()
    driver.wait_until(lambda: not driver.panel.logic.worker.is_busy)
    widget, end_times = driver.host.views.sliceWidget(view), []

    def record_time():
        if driver.panel.controller.selected_rows:  # after the other views of this event loop pass are painted
            QtCore.QTimer.singleShot(0, lambda: end_times.append(time.perf_counter()))

    widget.rendered.connect(record_time)
    start = time.perf_counter()
    driver.click_at(view, ras)
    driver.wait_until(lambda: end_times)
    widget.rendered.disconnect(record_time)
    assert count_status_pixels(driver, view, "unreviewed"), "no contour was drawn"
    driver.press_key("Ctrl+Z")
    return end_times[0] - start


def _repaint_views(driver):
    driver.host.views.viewport.repaint()


def measure_longest_stall(driver, action):
    tick_times, timer = [time.perf_counter()], QtCore.QTimer()
    timer.timeout.connect(lambda: tick_times.append(time.perf_counter()))
    timer.start(1)
    action()
    driver.wait_until(lambda: driver.panel.is_idle)
    timer.stop()
    return float(np.diff(tick_times).max())
