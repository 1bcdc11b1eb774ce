"""NIH and LNQ2023 in the layouts that users download, built from a real CT, and NIH's real marks."""

import pickle
import tarfile

import numpy as np
import pydicom
import pytest
from pydicom import uid

from lesioncad import InputError
from lesioncad.training.nodes.datasets import find_cases
from lesioncad.training.nodes.datasets.nih_annotations import read_node_points, read_points
from Testing.imaging.writers import create_ct_slices, reorder_axes, save_dataset, save_datasets, save_volume
from Testing.training.nodes.annotations import assert_masks, create_seg


def write_nih_annotations(directory, patient, points, sizes):
    directory = directory / "MED_ABD_LYMPH_ANNOTATIONS" / patient
    directory.mkdir(parents=True)
    np.savetxt(directory / f"{patient}_lymphnodes_physicalPoints.txt", np.multiply(points, (-1, -1, 1)), "%g")
    np.savetxt(directory / f"{patient}_lymphnodes_sizes.txt", sizes, "%g")


@pytest.mark.parametrize(
    ("scan", "outlines"),
    [
        ("ct_lymph_nodes/MED_LYMPH_007/1.2.3/CT_1.2.4", "ct_lymph_nodes/MED_LYMPH_007/1.2.3/SEG_1.2.5/a.dcm"),
        ("CT Lymph Nodes/x/09-14-2014-NA/NA-1", "CT Lymph Nodes/x/09-14-2014-NA/300.000000-Lymph node-5/1-1.dcm"),
        ("flat", "flat/0007a.dcm"),
        ("scans/7", "MED_ABD_LYMPH_MASKS/MED_LYMPH_007/MED_LYMPH_007_mask.nii.gz"),
    ],
    ids=["idc", "retriever", "one directory", "NIfTI masks"],
)
def test_nih_outlines_are_matched_with_marks_by_position(ct, labels, tmp_path, scan, outlines):
    slices = create_ct_slices(ct, PatientID="MED_LYMPH_007")
    save_datasets(tmp_path / scan, [slices[k * 7 % 24] for k in range(24)])
    if outlines.endswith(".dcm"):
        save_dataset(tmp_path / outlines, create_seg(slices, labels.array, label="Segment"))
    else:
        save_volume(tmp_path / outlines, reorder_axes(labels, (0, 1, 2), (1,)))
    write_nih_annotations(
        tmp_path, "MED_LYMPH_007", ct.to_ras([(70, 58, 17), (80, 10, 10), (20, 16, 5)]), [11.5, 12.5, 0]
    )
    (source,) = pickle.loads(pickle.dumps(find_cases(tmp_path)))
    case = source.load()
    assert (source.name, source.patient, case.region, case.is_fully_annotated) == ("MED_LYMPH_007",) * 2 + (
        "mediastinum",
        True,
    )
    assert "NIH" in source.attribution
    assert_masks(case, labels, 1, 2, 3)
    assert [node.short_axis_mm for node in case.nodes[2:]] == [11.5, 12.5]
    assert case.nodes[0].short_axis_mm == pytest.approx(12, abs=2)  # measured, since its size of 0 is none
    assert case.nodes[3].ras == pytest.approx(ct.to_ras((80, 10, 10)), abs=1e-3)


def load_nih_case(directory, ct, labels, voxels, sizes):
    save_volume(directory / "MED_LYMPH_007.nii", ct)
    save_volume(directory / "MED_LYMPH_007_mask.nii.gz", labels)
    write_nih_annotations(directory, "MED_LYMPH_007", ct.to_ras(voxels), sizes)
    return find_cases(directory)[0].load()


@pytest.mark.parametrize(("voxels", "bare"), [([(70, 58, 17), (82, 58, 17)], 1), ([(82, 58, 17)], 0)])
def test_a_mark_beside_an_outline_is_its_own_only_if_no_other_lies_inside(ct, labels, tmp_path, voxels, bare):
    case = load_nih_case(tmp_path, ct, labels, voxels, [13, 10][: len(voxels)])
    assert [node.short_axis_mm for node in case.nodes[2:]] == [13, 10][: len(voxels)]
    assert sum(node.mask is None for node in case.nodes) == bare


def test_masks_that_miss_every_mark_fail_their_case(ct, labels, tmp_path):
    with pytest.raises(InputError, match="may be flipped"):
        load_nih_case(tmp_path, ct, labels.with_array(labels.array[::-1].copy()), [(70, 58, 17), (20, 16, 5)], [13, 10])


@pytest.fixture(scope="module")
def nih_annotation_directory(shared_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("nih")
    with tarfile.open(shared_data / "nih" / "annotations.tar.gz") as archive:
        node_labels = [member for member in archive if member.name.endswith(("Points.txt", "sizes.txt"))]
        archive.extractall(directory, node_labels, filter="data")
    return directory


def test_all_real_nih_marks_are_read(nih_annotation_directory):
    marks = {"MED": [], "ABD": []}
    for file in nih_annotation_directory.glob("*/*/*_lymphnodes_physicalPoints.txt"):
        marks[file.name[:3]] += read_node_points(file, file.with_name(file.name.replace("physicalPoints", "sizes")))
    assert (len(marks["MED"]), len(marks["ABD"])) == (388, 595)  # as published
    assert np.median([mark.short_axis_mm or 0 for mark in marks["MED"]]) == pytest.approx(14.3, abs=0.3)
    assert all(len(point) == 3 for file in nih_annotation_directory.glob("*/*/*CADe*") for point in read_points(file))


def test_real_marks_in_another_folder_fall_on_the_voxels_that_nih_lists(
    shared_data, nih_annotation_directory, tmp_path
):
    real = pydicom.dcmread(shared_data / "nih" / "ABD_LYMPH_001_instance416.dcm")
    for step in range(-50, 6, 5):
        real.ImagePositionPatient[2] = round(-317.6 + step, 1)
        real.SOPInstanceUID = uid.generate_uid()
        real.save_as(tmp_path / f"{step}.dcm")
    (source,) = find_cases(tmp_path, nih_annotation_directory)
    case = source.load()
    assert (case.region, case.is_fully_annotated) == ("abdomen", True)
    assert [case.ct.find_voxel_index(node.ras)[1:] for node in case.nodes] == [
        (228, 243),
        (221, 226),
        (239, 276),
        (268, 309),
    ]
    assert [node.short_axis_mm for node in case.nodes] == [8.73, 10.21, 13.09, 16.4]
    assert case.negatives
    with pytest.raises(InputError, match="annotations but no CT scans"):
        find_cases(nih_annotation_directory)


@pytest.mark.parametrize(("annotated", "kind"), [("Fully", "BINARY"), ("Partially", "BINARY"), ("Fully", "LABELMAP")])
def test_lnq_dicom_has_one_segment_that_is_split_into_nodes(ct, labels, tmp_path, annotated, kind):
    slices = create_ct_slices(ct, PatientID="case_0123")
    save_datasets(tmp_path / "case_0123" / "CT_1", slices)
    segmentation = create_seg(slices, np.sign(labels.array), f"{annotated} Annotated", "Segment", kind, jitter_mm=1e-5)
    save_dataset(tmp_path / "case_0123" / "SEG_2" / "1.dcm", segmentation)
    (source,) = find_cases(tmp_path)
    case = source.load()
    assert (source.name, case.region, case.is_fully_annotated) == ("case_0123", "mediastinum", annotated == "Fully")
    assert_masks(case, labels, (1, 2), 3)


def test_an_lnq_scan_whose_seg_was_not_downloaded_does_not_pass_as_free_of_nodes(ct, labels, tmp_path):
    for number in (1, 2):
        uids = {"StudyInstanceUID": f"2.25.{number}", "SeriesInstanceUID": f"2.25.1{number}"}
        slices = create_ct_slices(ct, PatientID=f"case_000{number}", **uids)
        save_datasets(tmp_path / f"case_000{number}" / "CT", slices)
    save_dataset(tmp_path / "case_0002" / "SEG" / "1.dcm", create_seg(slices, labels.array, "Fully Annotated"))
    with pytest.raises(InputError, match="annotation is missing"):
        find_cases(tmp_path)[0].load()
    assert find_cases(tmp_path / "case_0001")[0].load().nodes == []  # alone, it is any hospital's plain CT


def test_lnq_challenge_files_are_complete_only_outside_the_training_set(ct, labels, tmp_path):
    for name in ("lnq2023-train-0006", "lnq2023-val-0007"):
        save_volume(tmp_path / f"{name}-ct.nrrd", ct)
        save_volume(tmp_path / f"{name}-seg.nrrd", labels.with_array(np.sign(labels.array) * 255))
    sources = find_cases(tmp_path)
    assert [(source.patient, source.load().is_fully_annotated) for source in sources] == [
        ("case_0006", False),
        ("case_0007", True),
    ]
    assert_masks(sources[0].load(), labels, (1, 2), 3)


def test_a_public_scan_without_its_annotation_does_not_pass_as_free_of_nodes(ct, tmp_path):
    save_volume(tmp_path / "ABD_LYMPH_002.nii", ct)
    with pytest.raises(InputError, match="annotation is missing"):
        find_cases(tmp_path)[0].load()


@pytest.mark.parametrize(
    ("points", "sizes", "cause"),
    [
        ("0 0 900\n", "10\n", "outside its scan"),
        ("1 2 3\n4,5 5 6\n", "10\n11\n", "Line 2 of .* is '4,5 5 6'"),
        ("", "", "is empty"),
        ("1 2 nan\n", "10\n", "Line 1"),
        ("1 2 3\n", "10\n11\n", "2 sizes for the 1 marks"),
    ],
)
def test_marks_that_cannot_be_right_fail_their_case(ct, tmp_path, points, sizes, cause):
    save_volume(tmp_path / "ABD_LYMPH_002.nii", ct)
    (tmp_path / "ABD_LYMPH_002_lymphnodes_physicalPoints.txt").write_text(points)
    (tmp_path / "ABD_LYMPH_002_lymphnodes_sizes.txt").write_text(sizes)
    (source,) = find_cases(tmp_path)
    with pytest.raises(InputError, match=cause):
        source.load()


def test_marks_as_windows_saves_them(tmp_path):
    (tmp_path / "marks.txt").write_bytes(b"\xef\xbb\xbf1.5\t-2 3e1 \r\n\r\n")
    assert np.array_equal(read_points(tmp_path / "marks.txt"), [(-1.5, 2, 30)])
