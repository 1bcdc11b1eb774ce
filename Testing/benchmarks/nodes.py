"""Benchmarks of lymph node detection, point prompts and HOG, and their scaling with the slice count."""

import json
import statistics
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import lesioncad
from lesioncad.detectors import NodeDetector
from lesioncad.nodes.paper.hog import compute_hog
from lesioncad.nodes.warm_up import warm_up
from lesioncad.training.nodes.blending_insertion import insert_demo_nodes
from Testing.benchmarks import baseline, inputs, release
from Testing.benchmarks.inputs import copy_without_cache
from Testing.benchmarks.measure import (
    BenchmarkRow,
    create_time_limit_row,
    format_duration,
    measure_peak_bytes,
    measure_seconds,
)


def run_benchmarks():
    warm_up()
    with tempfile.TemporaryDirectory() as directory:
        yield from benchmark_series(release.find_series("JPEG-LS", Path(directory)))
        torso = lesioncad.read_ct(release.find_series("uncompressed", Path(directory)))
    yield from benchmark_detection(torso, ["full"], 1)
    ct, nodes = insert_demo_nodes(inputs.create_ct(600))
    yield from benchmark_first_click(ct, nodes)
    memory = measure_peak_bytes(lambda: lesioncad.detect_nodes(copy_without_cache(ct))) / ct.array.nbytes
    yield BenchmarkRow("`detect_nodes`, 600 slices: peak memory", f"{memory:.2f}x the scan", "under 3x", memory < 3)
    yield from benchmark_scaling(ct, nodes)
    yield benchmark_hog()


def benchmark_series(path):
    ct = lesioncad.read_ct(path)
    yield from benchmark_detection(ct, ["full", "paper"], 3)
    points = json.dumps([list(map(float, node.ras)) for node in lesioncad.detect_nodes(ct, 0)[:9]])
    probe = Path(__file__).with_name("click_probe.py")
    own_s, released_s = (
        float(release.run_python(tree, probe, path, points)[2]) for tree in (release.ROOT, release.export_baseline())
    )
    yield release.create_ratio_row("`node_at`, later clicks, against the release", own_s, released_s, 2)


def benchmark_detection(ct, methods, repeat_count):
    baseline_s = baseline.time_node_detection(ct.array)
    for method in methods:
        time_s = measure_seconds(
            lambda method=method: lesioncad.detect_nodes(copy_without_cache(ct), method=method), repeat_count
        )
        description = f'`detect_nodes(method="{method}")`, {len(ct.array)} slices'
        speed_up = f"{baseline_s / time_s:.1f}x the paper's baseline ({format_duration(baseline_s)})"
        result = f"{format_duration(time_s)}: {speed_up}"
        has_target = method == "full" and len(ct.array) >= 250
        yield (
            BenchmarkRow(description, result, "12x", baseline_s / time_s >= 12)
            if has_target
            else BenchmarkRow(description, result)
        )


def benchmark_first_click(ct, nodes):
    """The panel preloads a scan as soon as it is shown, whereas a program's first click runs the anatomy model."""
    for label, is_preloaded in (("as the panel preloads it", True), ("not preloaded", False)):
        times_s = []
        for node in nodes:
            scan = copy_without_cache(ct)
            if is_preloaded:
                NodeDetector().preload(scan)
            times_s.append(measure_seconds(partial(lesioncad.node_at, scan, node.ras), 1))
        description = f"`node_at`, first click on a scan of {len(ct.array)} slices, {label}"
        yield create_time_limit_row(description, statistics.median(times_s), 0.1)


def benchmark_scaling(ct, nodes):
    """Repeat each slice five times, which multiplies the voxel count and keeps the anatomy."""
    large_ct = lesioncad.Image(np.repeat(ct.array, 5, axis=0), ct.ijk_to_ras * [1, 1, 0.2, 1])
    reference_s = measure_seconds(lambda: lesioncad.detect_nodes(copy_without_cache(ct)), 1)
    ratio = measure_seconds(lambda: lesioncad.detect_nodes(copy_without_cache(large_ct)), 1) / reference_s
    yield BenchmarkRow("`detect_nodes`, 3,000 slices", f"{ratio:.1f}x the time of 600", "at most 5x", ratio <= 5)
    yield from benchmark_first_click(large_ct, nodes)


def benchmark_hog():
    description = "HOG of a 45 x 45 view"
    views = np.random.default_rng(0).normal(128, 10, (1080, 45, 45)).cumsum(1).astype(np.float32) / 45
    time_s = measure_seconds(lambda: compute_hog(views), 9) / len(views)
    if not find_spec("cv2"):
        return BenchmarkRow(description, f"{time_s * 1e6:.1f} µs (install opencv-python-headless<5 to compare)")
    import cv2

    cv2.setNumThreads(1)
    descriptor, images = cv2.HOGDescriptor((45, 45), (18, 18), (9, 9), (9, 9), 9), views.astype(np.uint8)
    ratio = measure_seconds(lambda: [descriptor.compute(image) for image in images], 9) / len(views) / time_s
    return BenchmarkRow(description, f"{time_s * 1e6:.1f} µs: {ratio:.1f}x as fast as OpenCV", "2x", ratio >= 2)
