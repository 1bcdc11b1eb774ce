"""Latency of the worker process, measured by a polling client."""

import time

from lesioncad.detectors import NodeDetector
from lesioncad.worker.client import Worker
from Testing.benchmarks import inputs
from Testing.benchmarks.measure import BenchmarkRow, create_time_limit_row, format_duration, measure_seconds


def run_benchmarks():
    worker, ct = Worker(), inputs.create_ct(600)
    startup_s = measure_seconds(lambda: worker.wait(worker.submit(NodeDetector.warm_up)), 1)
    yield BenchmarkRow("Start the worker and warm it up", format_duration(startup_s))

    calls, start_time = [], time.perf_counter()
    stall_times = [measure_seconds(lambda: calls.append(worker.submit(NodeDetector().detect, ct, 0)), 1)]
    while worker.is_busy:
        stall_times.append(measure_seconds(worker.poll, 1))
        time.sleep(0.01)
    yield BenchmarkRow(
        "Send 600 slices, detect, and return every candidate", format_duration(time.perf_counter() - start_time)
    )
    yield create_time_limit_row("The caller's longest stall during detection", max(stall_times), 0.1)

    point = calls[0].result()[0].ras
    yield create_time_limit_row(
        "Round trip of a click",
        measure_seconds(lambda: worker.wait(worker.submit(NodeDetector().segment_point, ct, point)), 9),
        0.1,
    )
    worker.submit(NodeDetector().detect, ct)
    time.sleep(0.2)
    yield create_time_limit_row("Cancel during Detect", measure_seconds(worker.cancel, 1), 0.1)
    worker.close()
