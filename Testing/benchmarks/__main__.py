"""Runs the benchmarks and prints a Markdown table. Each part is a module here with a generator `run_benchmarks()`."""

import argparse
import os
import platform
import sys

import psutil

from Testing.benchmarks.suite_runner import PARTS, run_part
from Testing.warm_caches import warm_caches


def main():
    parser = argparse.ArgumentParser(prog="./run benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    warm_caches()
    results = [(part, row) for part in parts for row in run_part(part)]
    memory_gb = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    print(f"\n{os.cpu_count()} cores, {memory_gb:.0f} GB, {system}.\n")
    print("| Part | What | Measured | Target | Met |\n|---|---|---|---|---|")
    for part, row in results:
        status = "" if row.is_met is None else "yes" if row.is_met else "**no**"
        print(f"| {part} | {row.description} | {row.result} | {row.target} | {status} |")
    return int(any(row.is_met is not None and not row.is_met for _, row in results))


if __name__ == "__main__":
    sys.exit(main())
