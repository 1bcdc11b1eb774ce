"""Benchmarks of mammogram clustering, detection and point prompts, against the baseline clustering."""

import numpy as np

import lesioncad
from lesioncad.mammo.warm_up import warm_up
from Testing.benchmarks import baseline, inputs
from Testing.benchmarks.inputs import copy_without_cache
from Testing.benchmarks.measure import (
    BenchmarkRow,
    create_time_limit_row,
    format_duration,
    measure_peak_bytes,
    measure_seconds,
)

MB = 2**20


def run_benchmarks():
    warm_up()
    image = inputs.create_mammogram()
    baseline_s = baseline.time_clustering(image.array[0])
    yield BenchmarkRow("Baseline clustering, 3328 x 4096", format_duration(baseline_s))
    for function, min_speedup in ((lesioncad.cluster_tiles, 4), (lesioncad.detect_breast_lesions, 1)):
        yield from _benchmark_function(function, image, baseline_s, min_speedup)

    clustering = lesioncad.cluster_tiles(image)
    slowest_s = max(measure_seconds(lambda theta=theta: clustering.map_at(theta)) for theta in (0.01, 0.2, 0.6))
    yield create_time_limit_row("Cluster map at a new threshold", slowest_s, 0.02)
    yield BenchmarkRow(
        "The paper's rules",
        format_duration(measure_seconds(lambda: lesioncad.detect_breast_lesions(image, method="chaos"))),
    )
    mass = next(finding for finding in lesioncad.detect_breast_lesions(image, 0) if finding.kind == "mass")
    yield create_time_limit_row(
        "`mass_at`, first click",
        measure_seconds(lambda: lesioncad.mass_at(copy_without_cache(image), mass.ras), 5),
        0.1,
    )

    points = np.random.default_rng(0).normal(size=(100_000, 4))
    small_s, large_s = (
        measure_seconds(lambda n=n: lesioncad.ChaoticMapClustering().fit(points[:n])) for n in (10_000, 100_000)
    )
    yield BenchmarkRow(
        "`ChaoticMapClustering`, 10,000 and 100,000 points", f"{format_duration(small_s)}, {format_duration(large_s)}"
    )


def _benchmark_function(function, image, baseline_s, min_speedup):
    name, time_s = f"`{function.__name__}`", measure_seconds(lambda: function(image))
    ratio = baseline_s / time_s
    yield BenchmarkRow(
        f"{name}, 3328 x 4096",
        f"{format_duration(time_s)}, {ratio:.1f}x the baseline",
        f"{min_speedup}x the baseline",
        ratio >= min_speedup,
    )
    memory = measure_peak_bytes(lambda: function(image))
    yield BenchmarkRow(f"{name}, peak memory", f"{memory / MB:.0f} MB", "under 500 MB", memory < 500 * MB)
    # The pixel size stays 0.07 mm, because the cost depends on the area in mm², not on the pixel count.
    large_image = lesioncad.Image(inputs.create_mammogram(11_000, 9_000).array, np.diag([-0.07, -0.07, 1, 1]))
    area_ratio, time_ratio = (
        large_image.array.size / image.array.size,
        measure_seconds(lambda: function(large_image), 1) / time_s,
    )
    result = f"{time_ratio:.1f}x the time, {measure_peak_bytes(lambda: function(large_image)) / MB:.0f} MB"
    yield BenchmarkRow(
        f"{name}, 99 megapixels ({area_ratio:.1f}x the area)", result, "linear", time_ratio < 1.3 * area_ratio
    )
