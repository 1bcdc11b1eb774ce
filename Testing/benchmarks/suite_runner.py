"""Runs each benchmark part in a new process, so that it inherits no memory or imports from another."""

import multiprocessing
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from Testing.benchmarks.measure import BenchmarkRow

PARTS = (
    "nodes",
    "mammo",
    "files",
    "command",
    "release",
    "image_cohort",
    "worker",
    "panels",
    "work_list",
    "leaks",
    "node_training",
)


def run_part(part):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_collect_rows, part).result()


def _collect_rows(part):
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # reserves standard output for the table
    rows = []
    try:
        for row in import_module(f"Testing.benchmarks.{part}").run_benchmarks():
            print(f"{part}: {row.description}: {row.result}", file=sys.stderr, flush=True)
            rows.append(row)
    except Exception as error:
        traceback.print_exc()
        rows.append(BenchmarkRow("The rest of this part", f"failed ({type(error).__name__})", is_met=False))
    return rows
