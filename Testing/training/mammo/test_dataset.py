import numpy as np
import pytest

from lesioncad import Finding, InputError
from lesioncad.training.mammo.dataset import find_cases, split_by_patient
from lesioncad.training.masses.evaluation import match_findings
from Testing.training.mammo.phantom_datasets import COLUMNS, MASS, ROWS, write_case


def test_split_shares_no_patient_and_omits_test_patients(dataset):
    splits = split_by_patient(find_cases(dataset, 0.5), {"set": 13})
    assert sorted(sorted({case.patient for case in split}) for split in splits) == [["ann"], ["bea"]]


def test_detection_on_other_lesion_is_neither_true_nor_false(tmp_path):
    write_case(tmp_path, "ann.jpg", MASS | (np.abs(np.hypot(ROWS - 90, COLUMNS) - 80) < 3))
    (files,) = find_cases(tmp_path, 0.5)
    case = files.read_case()
    findings = [
        Finding.from_mask("mass", score, case.image, case.image.with_array([np.hypot(ROWS - y, COLUMNS - x) < 2]))
        for x, y, score in [(50, 90, 0.9), (54, 80, 0.8), (80, 90, 0.7)]
    ]
    detections = match_findings(files, case, "mass", findings).detections
    assert (detections.lesion_scores, detections.false_scores) == ([0.9], [0.8])


@pytest.mark.parametrize("row", ["ann_CC.png,P1,0.2,0.3", "ann_CC.png;P1;0,2;0,3", "ann_CC.png\tP1\t0.2\t0.3"])
def test_table_gives_patients_and_pixel_sizes(dataset, row):
    header = row[len("ann_CC.png")].join(["file", "patient", "mm_per_column", "mm_per_row"])
    (dataset / "images.csv").write_text(f"{header}\n{row}\n", "utf-8-sig")
    first, second, *_ = find_cases(dataset, 0.5)
    assert (first.patient, first.pixel_mm, second.patient, second.pixel_mm) == ("P1", (0.2, 0.3), "ann", 0.5)


def test_circle_table_with_semicolons_is_read(dataset):
    (dataset / "truth.csv").write_text("file;kind;column;row;radius_px\nimages/ann_CC.png;CIRC;40;80;12,5\n")
    (mass,) = find_cases(dataset, 0.5)[0].read_case().lesions
    assert mass.box == (27.5, 67.5, 52.5, 92.5)


def test_lesion_table_layout_gives_labels_and_masks(dataset):
    (dataset / "images.csv").write_text(
        "image,patient,split,pixel_mm,density,pathology\nimages/ann_CC.png,P1,test,0.5,extremely dense,malignant\n"
    )
    (dataset / "lesions.csv").write_text(
        "image,kind,x0,y0,x1,y1,mask,pathology\n"
        "images/ann_CC.png,mass,29,69,52,92,masks/ann_CC.png,malignant\n"
        "images/ann_CC.png,calcifications,10,10,20,20,,benign\n"
    )
    (files,) = find_cases(dataset)
    mass, region = files.read_case().lesions
    assert (files.is_test, files.density, files.is_malignant) == (True, 3, True)
    assert (mass.is_malignant, region.is_malignant, region.kind) == (True, False, "calcifications")
    assert np.array_equal(mass.mask, MASS)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,mm_per_column,mm_per_row\n", "lacks the columns"),
        ("file,patient,mm_per_column,mm_per_row\nann_CC.png,P1,0.2\n", "mm_per_row of ann_CC.png"),
        ("file,patient,mm_per_column,mm_per_row\nann.png,P1,0.2,0.2\n", "names ann.png"),
    ],
)
def test_invalid_table_is_rejected_with_its_cause(dataset, table, cause):
    (dataset / "images.csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        find_cases(dataset)


def test_directory_without_masks_is_rejected(tmp_path):
    with pytest.raises(InputError, match="images/ and masks/"):
        find_cases(tmp_path)
