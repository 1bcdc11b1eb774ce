"""`lesioncad mammo` on the views of studies."""

import csv
import json

import pytest

from lesioncad.cli.study_grouping import group_into_studies
from lesioncad.imaging.case_discovery import InputCase, find_mammograms
from Testing.cli.results import FAST_OPTIONS, read_case_statuses, read_findings_json
from Testing.imaging.writers import create_mammogram_dataset, save_dataset
from Testing.mammo.study.sample_views import read_sample_view


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_dicom_view(path, pixels, side, view, study_uid, patient_id="patient"):
    dataset = create_mammogram_dataset(pixels)
    dataset.ImageLaterality, dataset.ViewPosition, dataset.ImagerPixelSpacing = side, view, [0.4, 0.4]
    dataset.StudyInstanceUID, dataset.PatientID = study_uid, patient_id
    path.parent.mkdir(parents=True, exist_ok=True)
    return save_dataset(path, dataset)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["P1_L_DM_CC.jpg", "P1_R_DM_MLO.jpg", "P10_L_DM_MLO.jpg"], [2, 1]),
        (["a/lcc.png", "a/RMLO.png", "b/LMLO.png"], [2, 1]),
        (["00016_LEFT_CC.jpg", "00016_LEFT_MLO.jpg", "00016.jpg"], [2, 1]),
        (["x_L_CC.png", "x-LEFT-CC.png", "x_L_MLO.png"], [1, 1, 1]),  # which CC belongs to the MLO is unknown
        (["CC.png", "MLO.png"], [1, 1]),
    ],
)
def test_raster_files_are_grouped_by_their_names(tmp_path, names, expected):
    sources = [InputCase(name, tmp_path / name, (tmp_path / name,)) for name in names]
    for source in sources:
        source.path.parent.mkdir(exist_ok=True)
        source.path.write_bytes(b"")
    assert [len(views) for _, views in group_into_studies(sources)] == expected


def test_dicom_files_are_grouped_by_study_and_patient(sample_mammogram, tmp_path):
    views = [("CC", "1.2.3", "a"), ("MLO", "1.2.3", "a"), ("ML", "1.2.3", "b"), ("LM", "1.2.4", "a")]
    for view, study_uid, patient_id in views:
        save_dicom_view(
            tmp_path / view / "1.dcm", sample_mammogram.array[0, ::64, ::64], "L", view, study_uid, patient_id
        )
    assert sorted(len(views) for _, views in group_into_studies(find_mammograms(tmp_path))) == [1, 1, 2]


def test_a_study_gets_one_report_scene_and_row(run_command, tmp_path):
    pytest.importorskip("slicer_core")
    from lesioncad.scene.saving import read_reviews

    for name in ("R_CC", "R_MLO", "L_CC"):
        pixels = read_sample_view(name).array[0]
        directory, study_uid = ("single", "1.2.4") if name == "L_CC" else ("patient", "1.2.3")
        save_dicom_view(tmp_path / "in" / directory / f"{name}.dcm", pixels, *name.split("_"), study_uid)
    output = tmp_path / "out"
    result = run_command("mammo", tmp_path / "in", "-o", output, "--dicom", "--workers", 1)
    assert result.status == 0, result.errors
    studies = {row["study"]: row for row in read_rows(output / "studies.csv")}
    assert {name: row["views"] for name, row in studies.items()} == {
        "studies/patient": "RCC RMLO",
        "single_L_CC": "LCC",
    }
    scores = [float(row["score"]) for row in studies.values()]
    assert scores == sorted(scores, reverse=True)
    assert [row["study"] for row in read_rows(output / "summary.csv")] == [*["studies/patient"] * 2, "single_L_CC"]
    directory = output / "studies" / "patient"
    assert round(json.loads((directory / "study.json").read_text())["score"], 3) == float(
        studies["studies/patient"]["score"]
    )
    assert 'href="./studies/patient/report.html"' in (output / "index.html").read_text()
    assert "Marked on RCC and RMLO" in (directory / "report.txt").read_text()
    assert (directory / "cad_sr.dcm").exists()
    assert (output / "single_L_CC" / "cad_sr.dcm").exists()
    view_ids = [
        {finding["id"] for finding in read_findings_json(output / f"patient_R_{view}")["findings"]}
        for view in ("CC", "MLO")
    ]
    assert [{finding.id for finding in findings} for _, findings in read_reviews(directory / "scene.mrb")] == view_ids
    assert {row["id"] for row in read_rows(directory / "findings.csv")} == set.union(*view_ids)
    assert set.intersection(*view_ids)


def test_a_changed_view_redoes_its_study_but_never_replaces_a_review(run_command, save_mammogram, tmp_path):
    def run():
        run_command("mammo", tmp_path / "in", "-o", tmp_path / "out", *FAST_OPTIONS, "--workers", 1)
        return list(read_case_statuses(tmp_path / "out").values())

    save_mammogram(tmp_path / "in" / "p_L_CC.png")
    save_mammogram(tmp_path / "in" / "p_L_MLO.png", 1)
    assert (run(), run()) == (["done"] * 2, ["done earlier"] * 2)
    (tmp_path / "in" / "p_R_CC.png").write_bytes(b"corrupt")
    assert run() == ["done", "done", "failed"]
    text_path = tmp_path / "out" / "studies" / "p" / "report.txt"
    assert "1 of the study's images could not be analysed" in text_path.read_text()
    text_path.write_text("edited")
    save_mammogram(tmp_path / "in" / "p_R_CC.png", 2)
    assert run() == ["failed"] * 3
    assert text_path.read_text() == "edited"
