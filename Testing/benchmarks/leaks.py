"""Memory, file descriptor and process leaks of one worker over 200 clicks and 20 scans."""

import os
import tempfile
from itertools import cycle, islice
from pathlib import Path

import psutil

import lesioncad
from lesioncad.detectors import MammoDetector, NodeDetector
from lesioncad.worker.client import MAX_CACHED_IMAGES, Worker
from lesioncad.worker.tasks import Task
from Testing.benchmarks import inputs
from Testing.benchmarks.measure import BenchmarkRow, get_resident_bytes

CLICK_COUNT, SCAN_COUNT = 200, 20
MAX_GROWTH_MB = 20  # 100 kB per click, or 1 MB per scan


def run_benchmarks():
    ct, mammogram = inputs.create_ct(100), inputs.create_mammogram(2048, 1664)
    with tempfile.TemporaryDirectory() as temporary_directory, tempfile.TemporaryDirectory() as output_directory:
        os.environ["TMPDIR"] = tempfile.tempdir = temporary_directory
        worker = Worker()

        def call_worker(task, *arguments):
            return worker.wait(worker.submit(task, *arguments))

        def analyze_scans(count):
            """Detect and report on `count` new Image objects."""
            jobs = (ct, NodeDetector().detect), (mammogram, MammoDetector().detect)
            for source, task in islice(cycle(jobs), count):
                image = lesioncad.Image(source.array.copy(), source.ijk_to_ras)
                call_worker(
                    Task.WRITE_REPORT, Path(output_directory, "report.html"), image, call_worker(task, image, 0)[:2]
                )

        def segment_points(count):
            for task, image, finding in islice(cycle(targets), count):
                call_worker(task, image, finding.ras)

        def measure_resources():
            """Return the resident MB and the open file descriptor count of both processes."""
            processes = psutil.Process(), psutil.Process(worker.pid)
            memory = get_resident_bytes() + call_worker(get_resident_bytes)
            return memory / 2**20, sum(process.num_fds() for process in processes)

        targets = [(NodeDetector().segment_point, ct, node) for node in call_worker(NodeDetector().detect, ct, 0)[:6]]
        targets += [
            (MammoDetector().segment_point, mammogram, mass)
            for mass in call_worker(MammoDetector().detect, mammogram, 0)[:2]
        ]
        for description, workload, count in (
            ("clicks", segment_points, CLICK_COUNT),
            ("scans with reports", analyze_scans, SCAN_COUNT),
        ):
            workload(2 * MAX_CACHED_IMAGES)  # fills the caches and the allocators' pools
            before = measure_resources()
            workload(count)
            memory, descriptor_count = (
                current - initial for current, initial in zip(measure_resources(), before, strict=True)
            )
            yield BenchmarkRow(
                f"Growth over {count} {description}, worker and caller",
                f"{memory:+.0f} MB, {descriptor_count:+} open files",
                f"under {MAX_GROWTH_MB} MB, no files",
                memory < MAX_GROWTH_MB and descriptor_count <= 0,
            )
        children = psutil.Process().children(recursive=True)
        worker.close()
        _, alive = psutil.wait_procs(children, timeout=10)
        leftover_count = sum(
            path.name != "report.html"
            for directory in (temporary_directory, output_directory)
            for path in Path(directory).iterdir()
        )
        yield BenchmarkRow(
            "Leftovers after closing",
            f"{len(alive)} processes, {leftover_count} temporary files",
            "none",
            not alive and not leftover_count,
        )
