import csv
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from lesioncad.errors import InputError, InvalidArgumentError
from lesioncad.export.labels import write_labels
from lesioncad.export.table import write_csv
from lesioncad.findings.review import assign_display_numbers
from lesioncad.review.edits import replace_caliper
from Testing.export.phantoms import create_ct_with_nodes


@pytest.mark.parametrize(
    ("note", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("\t@SUM(A1)", "'\t'@SUM(A1)"),
        ("a;=1+1", "a;'=1+1"),
        ("a; b", "a; b"),
        ("-2 mm", "'-2 mm"),
        ('größer, "rund"\nneu', 'größer, "rund"\nneu'),
    ],
)
def test_a_note_stays_text_in_the_spreadsheet_and_numbers_stay_numbers(tmp_path, note, cell):
    _, findings = create_ct_with_nodes(((-20, 0, 0), (8, 6, 6), {"note": note, "number": 7}))
    write_csv(tmp_path / "findings.csv", findings, name="+case")
    with (tmp_path / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["note"], row["image"], row["number"], row["recist_category"]) == (cell, "'+case", "7", "non-target")
    assert (float(row["r_mm"]), float(row["short_axis_mm"])) == pytest.approx((-20, 12), abs=0.5)


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("note", ["a;=1+1;", "a\t+1\t", "a\n@SUM(A1)\n", 'a;"=1+1";', "a,=1+1,", "a; =1"])
def test_no_delimiter_makes_a_formula_of_a_note(tmp_path, note, delimiter):
    _, findings = create_ct_with_nodes(((20, 5, 5), (8, 6, 6), {"note": note, "station": note}))
    write_csv(tmp_path / "findings.csv", findings, name=note)
    with (tmp_path / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))] == []


def test_a_row_has_the_columns_of_its_lesion_type(tmp_path):
    _, (node,) = create_ct_with_nodes(((20, 0, 0), (8, 6, 6), {"organ": "liver"}))
    node = replace(node, suggested_station="Aortocaval", suspicion=0.25)
    write_csv(tmp_path / "findings.csv", [node, replace(node, kind="lesion")])
    columns = "id", "suspicion", "suggested_station", "organ", "recist_short_axis_mm", "recist_long_axis_mm"
    with (tmp_path / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [[row[column] for column in columns] for row in csv.DictReader(file)]
    assert rows == [[node.id, "0.25", "Aortocaval", "", "12", ""], [node.id, "0.25", "", "liver", "", "16"]]


def test_a_note_with_a_semicolon_is_quoted(tmp_path):
    _, findings = create_ct_with_nodes(((20, 5, 5), (8, 6, 6), {"note": "round; smooth"}))
    write_csv(tmp_path / "findings.csv", findings)
    assert ',"round; smooth",' in (tmp_path / "findings.csv").read_text("utf-8-sig")


def test_the_row_of_a_short_axis_dragged_past_the_long_one_says_so(tmp_path):
    _, (valid_finding,) = create_ct_with_nodes(((0, 0, 0), (8, 6, 6), {}))
    write_csv(
        tmp_path / "findings.csv", [valid_finding, replace_caliper(valid_finding, "short", ((0, -15, 0), (0, 15, 0)))]
    )
    with (tmp_path / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        first, second = (row["warning"] for row in csv.DictReader(file))
    assert not first and "short axis is longer" in second


@pytest.mark.parametrize(
    ("stored_numbers", "expected"), [((2, 0, 0), [2, 4, 3]), ((5, 5, 0), [5, 2, 3]), ((0, 1, 1), [4, 1, 3])]
)
def test_findings_of_several_lists_never_share_a_number(stored_numbers, expected):
    _, findings = create_ct_with_nodes(*(((0, 0, 0), (4, 4, 4), {"number": number}) for number in stored_numbers))
    assert [number for number, _ in assign_display_numbers(findings)] == expected


@pytest.mark.parametrize(
    ("name", "error_type"), [("labels.nii.gz", InvalidArgumentError), ("missing/a.nrrd", InputError)]
)
def test_an_invalid_label_path_is_rejected(tmp_path, name, error_type):
    with pytest.raises(error_type):
        write_labels(tmp_path / name, *create_ct_with_nodes())
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("large_number", [2, 300])
def test_labels_lie_on_their_findings_and_a_small_one_inside_a_large_one_survives(tmp_path, large_number):
    ct, findings = create_ct_with_nodes(((10, 5, 0), (3, 3, 3), {}), ((12, 5, 0), (12, 9, 9), {"number": large_number}))
    write_labels(tmp_path / "labels.nrrd", ct, findings)
    volume = sitk.ReadImage(tmp_path / "labels.nrrd")
    labels = sitk.GetArrayFromImage(volume)
    np.testing.assert_array_equal(labels == 1, findings[0].mask_on(ct))
    np.testing.assert_array_equal(labels > 0, findings[1].mask_on(ct))
    assert [volume[volume.TransformPhysicalPointToIndex((left, -5, 0))] for left in (-10, -20, 10)] == [
        1,
        large_number,
        0,
    ]
