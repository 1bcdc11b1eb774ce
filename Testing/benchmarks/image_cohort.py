"""`lesioncad mammo` on a cohort, against the release. The CT cohort is in the part `release`."""

import tempfile
from pathlib import Path

from Testing.benchmarks import release


def run_benchmarks():
    with tempfile.TemporaryDirectory() as directory:
        yield release.compare_mammogram_cohort(release.prepare_baseline(), Path(directory))
