"""The commands and exports against release 0.10.0 (commit 122ce91), and `read_ct` against SimpleITK.

LESIONCAD_BASELINE names an export of that commit; by default, git exports one into the user's cache directory.
The scans are real series if LESIONCAD_DATA has them, and otherwise the sample CT written as DICOM.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path

import pydicom
import SimpleITK as sitk
from platformdirs import user_cache_path

import lesioncad
from lesioncad import samples
from Testing.benchmarks import inputs
from Testing.benchmarks.measure import BenchmarkRow, format_duration, measure_seconds
from Testing.imaging import writers
from Testing.warm_caches import compile_bytecode

BASELINE_COMMIT = "122ce91"
COHORT_SIZE = 50
ROOT = Path(__file__).parents[2]
REAL_SERIES = {"uncompressed": "ct-public/TCGA-50-5072_75412", "JPEG-LS": "ct/R01-001"}


def run_benchmarks():
    baseline = prepare_baseline()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        series = {encoding: find_series(encoding, directory) for encoding in REAL_SERIES}
        for encoding, path in series.items():
            label = f"{len(list(path.iterdir()))} slices, {encoding}"
            own_s, itk_s = (measure_seconds(partial(read, path)) for read in (lesioncad.read_ct, read_with_itk))
            yield create_ratio_row(f"`read_ct` against SimpleITK, {label}", own_s, itk_s, 1.5)
            yield compare_command(baseline, f"`lesioncad nodes`, {label}", "nodes", path)
        mammogram = samples.sample_mammograms()["malignant_L_MLO"]
        pixel_size = ("--pixel-mm", str(samples.MAMMOGRAM_PIXEL_MM))
        yield compare_command(
            baseline, "`lesioncad mammo`, 12 megapixels", "mammo", mammogram, *pixel_size, run_count=2
        )
        yield compare_ct_cohort(baseline, directory)
        yield from compare_exports(baseline, series["uncompressed"], directory)
        yield from measure_scaling(directory)


def prepare_baseline():
    """Return the directory of the exported release, with its bytecode and kernels compiled."""
    baseline = export_baseline()
    compile_bytecode(baseline)
    run_python(baseline, "-m", "Testing.prepare")
    return baseline


def export_baseline():
    directory = Path(os.environ.get("LESIONCAD_BASELINE") or user_cache_path("lesioncad", False) / BASELINE_COMMIT)
    if not (directory / "pyproject.toml").exists():
        archive = subprocess.run(["git", "archive", BASELINE_COMMIT], cwd=ROOT, check=True, stdout=subprocess.PIPE)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(directory, filter="data")
    return directory


def find_series(encoding, directory):
    if (
        real_series := Path(os.environ.get("LESIONCAD_DATA", ROOT.parent / "shared/data"), REAL_SERIES[encoding])
    ).is_dir():
        return real_series
    slices = writers.create_ct_slices(lesioncad.read_ct(samples.sample_ct()))
    for dicom_slice in slices if encoding == "JPEG-LS" else ():
        dicom_slice.compress(pydicom.uid.JPEGLSLossless)
    return writers.save_datasets(directory / encoding, slices)


def read_with_itk(directory):
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(directory)))
    return reader.Execute()


def run_python(tree, *arguments):
    """Run Python on the LesionCAD in `tree`. Return its wall time, its peak resident KiB on Linux, and its output."""
    start, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(tree)}
    with subprocess.Popen([sys.executable, *arguments], cwd=tree, env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, arguments)
    return time.perf_counter() - start, usage.ru_maxrss, output


def run_command(tree, *arguments):
    with tempfile.TemporaryDirectory() as output_directory:
        return run_python(tree, "-m", "lesioncad.cli", *arguments, "-o", output_directory)[:2]


def compare_command(baseline, description, *arguments, run_count=1):
    """Take the best of `run_count` alternating runs of each version, with the default outputs in a new directory."""
    times_s = [[run_command(tree, *arguments)[0] for tree in (ROOT, baseline)] for _ in range(run_count)]
    return create_ratio_row(description, *map(min, zip(*times_s, strict=True)), 2.5)


def compare_ct_cohort(baseline, directory):
    cts = inputs.write_ct_cohort(directory / "cts", COHORT_SIZE)
    return compare_command(baseline, f"`lesioncad nodes`, {COHORT_SIZE} scans of 24 slices", "nodes", cts)


def compare_mammogram_cohort(baseline, directory):
    mammograms, pixel_mm = inputs.write_mammogram_cohort(directory / "mammograms", COHORT_SIZE), inputs.COHORT_PIXEL_MM
    description = f"`lesioncad mammo`, {COHORT_SIZE} images at {pixel_mm} mm"
    return compare_command(baseline, description, "mammo", mammograms, "--pixel-mm", str(pixel_mm))


def compare_exports(baseline, series, directory):
    probe = Path(__file__).with_name("export_probe.py")
    own, old = (
        json.loads(run_python(tree, probe, series, directory, *counts)[2])
        for tree, counts in ((ROOT, ("300", "30")), (baseline, ("300",)))
    )
    yield create_ratio_row("SEG and SR, 10 findings", own["dicom_s"], old["dicom_s"], 3)
    (own_s, own_bytes), (short_s, _) = own["reports"]
    ((old_s, old_bytes),) = old["reports"]
    yield create_ratio_row("Report of 300 findings, time", own_s, old_s, 5)
    yield create_ratio_row("Report of 300 findings, size", own_bytes, old_bytes, 5, lambda size: f"{size / 1e6:.1f} MB")
    yield BenchmarkRow("Report of 300 findings against 30", f"{own_s / short_s:.1f}x", "linear", own_s <= 10 * short_s)


def measure_scaling(directory):
    (short_s, short_kib), (long_s, long_kib) = (
        run_command(ROOT, "nodes", writers.save_datasets(directory / str(count), create_slices(count)))
        for count in (100, 1000)
    )
    yield BenchmarkRow(
        "`lesioncad nodes`, 1,000 slices against 100",
        f"{long_s / short_s:.1f}x the time ({format_duration(long_s)}), "
        f"{long_kib / short_kib:.1f}x the memory ({long_kib / 2**20:.2f} GiB)",
        "linear",
        long_s <= 10 * short_s and long_kib <= 10 * short_kib,
    )


def create_slices(slice_count):
    return writers.create_ct_slices(inputs.create_ct(slice_count))


def create_ratio_row(description, own_value, other_value, min_ratio, format_value=format_duration):
    ratio = other_value / own_value
    result = f"{format_value(own_value)} against {format_value(other_value)}: {ratio:.2f}x"
    return BenchmarkRow(description, result, f"{min_ratio:g}x", ratio >= min_ratio)
