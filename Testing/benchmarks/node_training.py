"""Scaling of node training with the number of scans."""

import tempfile
import time
from functools import partial
from pathlib import Path

from lesioncad.training.executor import JobExecutor
from lesioncad.training.nodes.blending_insertion import insert_demo_nodes
from lesioncad.training.nodes.custom.fine_tuning import FineTuningOptions
from lesioncad.training.nodes.custom.workflows import train_model
from lesioncad.training.nodes.datasets.case import CaseOptions, CaseSource, NodeCase, ReferenceNode
from Testing.benchmarks import inputs
from Testing.benchmarks.measure import BenchmarkRow, format_duration


def create_case(ct, seed):
    ct, findings = insert_demo_nodes(ct, seed)
    nodes = [ReferenceNode(finding.ras, finding.outline, finding.short_axis_mm) for finding in findings]
    return NodeCase(ct, nodes, region="mediastinum")


def measure_training(ct, scan_count):
    """Return the seconds of training on `scan_count` scans in this process, and the bytes of a scan's shard."""
    sources = [CaseSource(str(n), str(n), partial(create_case, ct, n), str(n)) for n in range(scan_count)]
    with tempfile.TemporaryDirectory() as directory:
        start, options = time.perf_counter(), FineTuningOptions(CaseOptions(Path(directory)))
        train_model(sources, Path(directory, "model.npz"), options, JobExecutor(worker_count=1))
        shard_bytes = sum(path.stat().st_size for path in Path(directory, "cases").rglob("*.npz"))
        return time.perf_counter() - start, shard_bytes / scan_count


def run_benchmarks():
    ct = inputs.create_ct(133)
    (small_s, _), (large_s, shard_bytes) = measure_training(ct, 8), measure_training(ct, 24)
    result = f"{format_duration(small_s)} and {format_duration(large_s)}"
    yield BenchmarkRow("Training nodes on 8 and 24 scans: time", result, "linear", large_s < 3.3 * small_s)
    ratio = ct.array.nbytes / shard_bytes
    yield BenchmarkRow("A scan's shard", f"1/{ratio:.0f} of its voxels' size", "at most 1/10", ratio >= 10)
