"""Wall time of the command, in a new process for each run."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from lesioncad import samples
from Testing.benchmarks.measure import BenchmarkRow, create_time_limit_row, format_duration, measure_seconds


def run_benchmarks():
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        node_arguments = ("nodes", samples.sample_ct(), "-o", directory)
        mammogram_paths = list(samples.sample_mammograms().values())
        mammo_options = ("--pixel-mm", str(samples.MAMMOGRAM_PIXEL_MM), "-o", directory)
        yield create_time_limit_row("`lesioncad --help`", _time_command("--help", repeat_count=3), 1.5)
        mammo_arguments = ("mammo", mammogram_paths[5], *mammo_options)
        for description, arguments in (
            ("nodes`, 133 slices", node_arguments),
            ("mammo`, 12 megapixels", mammo_arguments),
        ):
            with_scene_s, without_scene_s = _time_command(*arguments), _time_command(*arguments, "--no-scene")
            yield BenchmarkRow(
                f"`lesioncad {description}, with / without the scene",
                f"{format_duration(with_scene_s)} / {format_duration(without_scene_s)}",
            )
        yield create_time_limit_row(
            "Start-up: `lesioncad nodes` on a finished case",
            _time_command(*node_arguments, "--no-scene", repeat_count=3),
            1.5,
        )
        cohort_s = _time_command("mammo", *mammogram_paths, *mammo_options, "--no-scene", "--overwrite")
        yield BenchmarkRow(
            f"A cohort of {len(mammogram_paths)} films, without scenes",
            f"{format_duration(cohort_s / len(mammogram_paths))} per image",
        )
        empty_cache = {"NUMBA_CACHE_DIR": str(directory / "kernels")}
        cold_s, warm_s = (_time_python("-m", "Testing.warm_caches", **empty_cache) for _ in range(2))
        yield create_time_limit_row("First run: import, compile and load everything", cold_s, 30)
        yield BenchmarkRow("The same with the kernels cached", format_duration(warm_s))


def _time_command(*arguments, repeat_count=1):
    return _time_python("-m", "lesioncad.cli", *arguments, repeat_count=repeat_count)


def _time_python(*arguments, repeat_count=1, **environment):
    command, merged_environment = [sys.executable, *arguments], os.environ | environment
    return measure_seconds(
        lambda: subprocess.run(command, env=merged_environment, check=True, stdout=subprocess.DEVNULL), repeat_count
    )
