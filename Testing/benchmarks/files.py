"""Benchmarks of the image readers and of each output writer."""

import tempfile
from functools import partial
from pathlib import Path

import lesioncad
from lesioncad import samples
from lesioncad.export.dicom import write_dicom
from lesioncad.export.labels import write_labels
from lesioncad.export.report import write_report
from lesioncad.scene.saving import read_reviews, write_scene
from Testing.benchmarks import inputs
from Testing.benchmarks.measure import BenchmarkRow, format_duration, measure_peak_bytes, measure_seconds
from Testing.imaging import writers


def run_benchmarks():
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        yield from _benchmark_ct(directory)
        yield from _benchmark_mammogram(directory)


def _create_timing_row(description, function, repeat_count=2):
    return BenchmarkRow(description, format_duration(measure_seconds(function, repeat_count)))


def _benchmark_ct(directory):
    read_short, read_long = (
        partial(
            lesioncad.read_ct,
            writers.save_datasets(
                directory / str(slice_count), writers.create_ct_slices(inputs.create_ct(slice_count))
            ),
        )
        for slice_count in (60, 600)
    )
    short_s, long_s = measure_seconds(read_short), measure_seconds(read_long, 2)
    yield BenchmarkRow(
        "Read a DICOM CT, 60 / 600 slices",
        f"{format_duration(short_s)} / {format_duration(long_s)}",
        "linear",
        long_s < 13 * short_s,
    )
    ct = read_long()
    yield BenchmarkRow(
        "Peak memory of that reading, 600 slices", f"{measure_peak_bytes(read_long) / ct.array.nbytes:.1f}x the scan"
    )
    yield _create_timing_row("Read a .nii.gz CT, 133 slices", lambda: lesioncad.read_ct(samples.sample_ct()))
    yield from _benchmark_writers(directory, "600 slices", ct, lesioncad.detect_nodes(ct, 0)[:10])


def _benchmark_mammogram(directory):
    mammogram_path = samples.sample_mammograms()["malignant_L_MLO"]
    yield _create_timing_row(
        "Read a 12-megapixel RLE film", lambda: lesioncad.read_mammogram(mammogram_path, samples.MAMMOGRAM_PIXEL_MM)
    )
    dataset = writers.create_mammogram_dataset(inputs.create_mammogram().array[0], ImagerPixelSpacing=[0.07, 0.07])
    read_dicom = partial(lesioncad.read_mammogram, writers.save_dataset(directory / "mammogram.dcm", dataset))
    yield _create_timing_row("Read a 3328 x 4096 DICOM mammogram", read_dicom)
    mammogram = read_dicom()
    findings = lesioncad.detect_breast_lesions(mammogram, 0)[:3]
    yield from _benchmark_writers(
        directory, "3328 x 4096", mammogram, findings, clustering=lesioncad.cluster_tiles(mammogram)
    )


def _benchmark_writers(directory, size_label, image, findings, **report_options):
    case_label = f"{size_label}, {len(findings)} findings"
    yield _create_timing_row(
        f"report.html, {case_label}", lambda: write_report(directory / "r.html", image, findings, **report_options), 3
    )
    yield _create_timing_row(
        f"labels.nrrd, {case_label}", lambda: write_labels(directory / "labels.nrrd", image, findings)
    )
    yield _create_timing_row(f"seg.dcm and sr.dcm, {case_label}", lambda: write_dicom(directory, image, findings))
    yield _create_timing_row(
        f"Write scene.mrb, {case_label}", lambda: write_scene(directory / "scene.mrb", image, findings), 1
    )
    yield _create_timing_row(f"Read scene.mrb, {case_label}", lambda: read_reviews(directory / "scene.mrb"), 1)
