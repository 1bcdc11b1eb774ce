import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

import lesioncad
from lesioncad.detectors import MammoDetector
from Testing.cli.results import FAST_OPTIONS, read_findings_json
from Testing.imaging.writers import create_mammogram_dataset, save_dataset


@pytest.fixture(scope="module")
def chest(sample_ct_path, tmp_path_factory):
    path = tmp_path_factory.mktemp("Doe Jane") / "thorax é.nrrd"
    sitk.WriteImage(sitk.ReadImage(sample_ct_path)[::2, ::2, 40:120], path)
    return path


def test_nodes_gives_the_apis_findings_and_a_click_on_one_segments_it(run_command, chest, tmp_path):
    expected = lesioncad.detect_nodes(lesioncad.read_ct(chest), 0, region="mediastinum")
    result = run_command("nodes", chest, "-o", tmp_path, "--min-score", "0", "--region", "mediastinum", "--no-scene")
    case_directory = tmp_path / "thorax é"
    assert result.status == 0 and f"{len(expected)} marked" in result.output
    assert [entry["ras"] for entry in read_findings_json(case_directory)["findings"]] == [
        list(node.ras) for node in expected
    ]
    assert "Doe Jane" not in (case_directory / "findings.json").read_text() + (
        case_directory / "report.html"
    ).read_text("utf-8")
    assert sitk.GetArrayFromImage(sitk.ReadImage(case_directory / "labels.nrrd")).max() == len(expected)

    point, air = (",".join(map(str, ras)) for ras in (expected[0].ras, lesioncad.read_ct(chest).to_ras((9, 9, 9))))
    result = run_command("nodes", chest, "-o", tmp_path, "--at", point, "--at", air, "--at", point, "--no-scene")
    (clicked,) = read_findings_json(case_directory)["findings"]
    assert result.status == 0 and "no lesion to segment" in result.output
    assert np.linalg.norm(np.subtract(clicked["ras"], expected[0].ras)) < 5


def test_mammo_passes_on_theta_and_method_and_reports_the_clusters(run_command, save_mammogram, tmp_path):
    mammogram = save_mammogram(tmp_path / "film.png")
    options = ("--pixel-mm", "0.4,0.4", "--method", "distance", "--theta", "0.2", "--min-score", "0.5", "--no-scene")
    assert run_command("mammo", mammogram, "-o", tmp_path, *options).status == 0
    expected = lesioncad.detect_breast_lesions(
        lesioncad.read_mammogram(mammogram, 0.4), 0.5, method="distance", theta=0.2
    )
    written, page = read_findings_json(tmp_path / "film"), (tmp_path / "film" / "report.html").read_text("utf-8")
    assert [entry["score"] for entry in written["findings"]] == [finding.score for finding in expected]
    assert (written["format"], written["clustering"]["method"], written["clustering"]["theta"]) == (2, "distance", 0.2)
    assert "Cluster map at θ = 0.200" in page and "Stability of the clusters" in page


@pytest.mark.parametrize(("options", "has_map"), [((), False), (("--cluster-map", "paper"), True)])
def test_the_report_shows_the_cluster_map_only_on_request(run_command, save_mammogram, tmp_path, options, has_map):
    run_command(
        "mammo", save_mammogram(tmp_path / "film.png"), "-o", tmp_path, "--pixel-mm", "0.4", "--no-scene", *options
    )
    assert ("Cluster map" in (tmp_path / "film" / "report.html").read_text("utf-8")) == has_map


def test_a_corrected_size_in_images_csv_is_analyzed_again(run_command, save_mammogram, tmp_path):
    path = save_mammogram(tmp_path / "film.png")
    for pixel_mm in (0.4, 0.35):
        (tmp_path / "images.csv").write_text(f"file,pixel_mm\nfilm.png,{pixel_mm}\n")
        run_command("mammo", path, "-o", tmp_path, "--method", "chaos", "--no-scene")
        assert abs(read_findings_json(tmp_path / "film")["image"]["ijk_to_ras"][0][0]) == pytest.approx(pixel_mm)


def test_dicom_is_written_for_a_dicom_source(run_command, sample_mammogram_paths, tmp_path):
    options = ("--pixel-mm", "0.05", "--at", "700,2400", "--dicom", "--no-scene")
    assert run_command("mammo", sample_mammogram_paths["malignant_L_CC"], "-o", tmp_path, *options).status == 0
    assert {path.name for path in tmp_path.glob("*/*.dcm")} >= {"seg.dcm", "sr.dcm", "key-01.dcm"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--method", "chaos"), "--pixel-mm"),
        (("--pixel-mm", "0,4 mm"), "is not a size"),
        ((*FAST_OPTIONS, "--dicom"), "DICOM"),
        ((*FAST_OPTIONS, "--at", "5000,10"), "lies outside the image"),
        ((*FAST_OPTIONS, "--at", "10"), "is not a pixel"),
        ((*FAST_OPTIONS, "--min-score", "nan"), "--min-score"),
        (("--pixel-mm", "0.4", "--model", "missing.npz"), "no model file"),
    ],
)
def test_an_invalid_option_is_named_and_nothing_is_written(run_command, save_mammogram, tmp_path, options, cause):
    result = run_command("mammo", save_mammogram(tmp_path / "film.png"), "-o", tmp_path / "out", *options)
    assert result.status != 0 and cause in result.errors and not result.output
    assert not (tmp_path / "out").exists()


def test_help_imports_no_numerical_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lesioncad.cli", "--help"], capture_output=True, text=True
    )
    assert all(name in result.stdout for name in ("nodes", "mammo", "train", "evaluate"))
    assert "numpy" not in result.stderr


@pytest.mark.parametrize(("given", "expected"), [((0.1,), (0.1, 0.2)), ((0.1, 0.15), (0.1, 0.15))])
def test_one_pixel_size_keeps_the_headers_aspect_ratio_and_two_replace_it(tmp_path, given, expected):
    pixels = np.arange(400, dtype=np.uint16).reshape(20, 20)
    file = save_dataset(
        tmp_path / "1.dcm", create_mammogram_dataset(pixels, ImagerPixelSpacing=None, PixelAspectRatio=[2, 1])
    )
    analysis = MammoDetector(pixel_mm=given)
    assert analysis.read_image(*analysis.find_cases(file)).spacing[:2] == pytest.approx(expected)
