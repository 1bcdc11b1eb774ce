"""Findings from segmentation files."""

import shutil
from dataclasses import replace

import highdicom as hd
import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK as sitk
from matplotlib.path import Path as Polygon
from pydicom import uid
from pydicom.sr.codedict import codes

from lesioncad import Image, InputError, read_ct, read_mammogram
from lesioncad.export.dicom import write_dicom
from lesioncad.export.segmentation_import import import_findings
from lesioncad.export.segmentation_import.structure_sets import fill_polygons
from lesioncad.findings.review import Review
from lesioncad.imaging.volume_files import read_volume
from lesioncad.review.edits import get_caliper, replace_caliper
from lesioncad.review.segment_conversion import add_imported_findings
from lesioncad.review.segment_names import infer_kind, infer_organ, infer_station
from lesioncad.review.state import DetectionRun, ReviewState, replace_review_fields
from Testing.export.dicom_readers import create_finding
from Testing.imaging.writers import (
    LPS,
    create_ct_slices,
    create_mammogram_dataset,
    create_sequence_item,
    reorder_axes,
    save_dataset,
    save_datasets,
    save_volume,
)


@pytest.fixture
def dicom_ct(ct, tmp_path):
    return read_ct(save_datasets(tmp_path / "ct", create_ct_slices(ct)))


def create_labels(ct):
    """Label 1 has two components, and label 3 has one."""
    labels = np.zeros(ct.array.shape, np.uint8)
    labels[2:6, 10:20, 10:30] = labels[10:12, 50:60, 40:46] = 1
    labels[14:20, 30:50, 60:80] = 3
    return labels


def combine_masks(findings, image):
    return np.sum([finding.mask_on(image) for finding in findings], axis=0)


@pytest.mark.parametrize("name", ["labels.nii.gz", "labels.nrrd", "labels.mha"])
def test_a_label_map_in_any_axis_order_gives_a_finding_for_each_component(ct, tmp_path, name):
    labels = create_labels(ct)
    save_volume(tmp_path / name, reorder_axes(ct.with_array(labels), (1, 0, 2), (0, 2)))
    findings = import_findings(tmp_path / name, ct)
    assert [finding.review.note for finding in findings] == ["Label 1", "Label 1", "Label 3"]
    assert {(finding.kind, finding.origin, finding.in_region) for finding in findings} == {("node", "imported", False)}
    np.testing.assert_array_equal(combine_masks(findings, ct), labels > 0)
    assert {finding.kind for finding in import_findings(tmp_path / name, ct, kind="lesion")} == {"lesion"}


def test_overlapping_segments_of_a_seg_nrrd_keep_their_names_and_codes(ct, tmp_path):
    layers = np.stack([create_labels(ct), np.zeros(ct.array.shape, np.uint8)], axis=-1)
    layers[15:18, 35:45, 50:70, 1] = 1
    save_volume(tmp_path / "grid.nrrd", ct)
    volume = sitk.GetImageFromArray(layers, isVector=True)
    volume.CopyInformation(sitk.ReadImage(tmp_path / "grid.nrrd"))
    liver = "TerminologyEntry:A~SCT^1^B~SCT^4147007^Mass~^^~C~SCT^10200004^Liver~^^|"
    for index, fields in enumerate(
        [("LN 4R", 0, 1, ""), ("Größte", 0, 3, liver), ("GTVn", 1, 1, ""), ("Empty", 1, 2, "")]
    ):
        for key, value in zip(("Name", "Layer", "LabelValue", "Tags", "ID"), (*fields, index), strict=True):
            volume.SetMetaData(f"Segment{index}_{key}", str(value))
    sitk.WriteImage(volume, tmp_path / "a.seg.nrrd")
    findings = import_findings(tmp_path / "a.seg.nrrd", ct)
    assert [
        (finding.review.note, finding.kind, finding.review.station or finding.review.organ) for finding in findings
    ] == [
        ("LN 4R", "node", "4R lower paratracheal"),
        ("LN 4R", "node", "4R lower paratracheal"),
        ("Größte", "lesion", "liver"),
        ("GTVn", "node", ""),
    ]
    np.testing.assert_array_equal(combine_masks(findings, ct), (layers > 0).sum(-1))


@pytest.mark.parametrize("segmentation_type", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_another_program_s_seg_gives_its_voxels(dicom_ct, tmp_path, segmentation_type):
    labels = np.minimum(create_labels(dicom_ct), 2)
    sources = [pydicom.dcmread(file) for file in dicom_ct.source.dicom_files]
    for source in sources:
        for keyword in ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"):
            source.setdefault(keyword, "")
        source.update({"StudyDate": "20200101", "StudyTime": "1200", "SliceThickness": dicom_ct.spacing[2]})
    descriptions = [
        hd.seg.SegmentDescription(number, label, codes.SCT.Tissue, code, "MANUAL")
        for number, label, code in ((1, "A", codes.SCT.MediastinalLymphNode), (2, "Lung tumour", codes.SCT.Mass))
    ]
    hd.seg.Segmentation(
        sources, labels, segmentation_type, descriptions, hd.UID(), 2, hd.UID(), 1, "Other", "Model", "1", "1"
    ).save_as(tmp_path / "other.dcm")
    findings = import_findings(tmp_path / "other.dcm", dicom_ct)
    assert [(finding.kind, finding.region or finding.review.organ) for finding in findings] == [
        ("node", "mediastinum"),
        ("node", "mediastinum"),
        ("lesion", "lung"),
    ]
    np.testing.assert_array_equal(combine_masks(findings, dicom_ct), labels > 0)


def write_structure_set(path, ct, polygons_ijk, frame_of_reference_uid):
    contours = [
        create_sequence_item(
            ContourGeometricType="CLOSED_PLANAR",
            ContourData=(ct.to_ras(polygon) @ LPS[:3, :3]).round(3).ravel().tolist(),
        )
        for polygon in polygons_ijk
    ]
    roi = create_sequence_item(ROINumber=7, ROIName="GTV liver", ReferencedFrameOfReferenceUID=frame_of_reference_uid)
    dataset = create_sequence_item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        StructureSetROISequence=[roi],
        ROIContourSequence=[create_sequence_item(ReferencedROINumber=7, ContourSequence=contours)],
    )
    dataset.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path


def create_square(low, high, k):
    return [(low, low, k), (high, low, k), (high, high, k), (low, high, k)]


def test_an_rtstruct_contour_inside_another_is_a_hole_and_distant_slices_stay_apart(dicom_ct, tmp_path):
    polygons = [create_square(9.5, 29.5, k) for k in (3, 4, 15)] + [create_square(14.5, 19.5, 4)]
    frame_of_reference_uid = pydicom.dcmread(dicom_ct.source.dicom_files[0]).FrameOfReferenceUID
    path = write_structure_set(tmp_path / "rs.dcm", dicom_ct, polygons, frame_of_reference_uid)
    findings = import_findings(path, dicom_ct)
    expected = np.zeros(dicom_ct.array.shape, bool)
    expected[[3, 4, 15], 10:30, 10:30] = True
    expected[4, 15:20, 15:20] = False
    assert [(finding.review.note, finding.review.organ) for finding in findings] == [("GTV liver", "liver")] * 2
    np.testing.assert_array_equal(combine_masks(findings, dicom_ct), expected)
    sagittal_ct = reorder_axes(Image(dicom_ct.array, dicom_ct.ijk_to_ras), (2, 1, 0), ())
    np.testing.assert_array_equal(combine_masks(import_findings(path, sagittal_ct), dicom_ct), expected)
    with pytest.raises(InputError, match="another patient"):
        import_findings(write_structure_set(path, dicom_ct, polygons, "1.2.3"), dicom_ct)


@pytest.mark.parametrize("step", [2, 3, 5])
def test_an_rtstruct_from_thicker_slices_is_one_finding_on_the_thin_reconstruction(tmp_path, step):
    ct = Image(np.zeros((40, 40, 40), np.int16), np.diag([-0.7, -0.7, 0.9, 1]) + np.eye(4, k=3) * 0.3)
    polygons = [create_square(9.5, 29.5, 10 + step * index) for index in range(4)]
    (finding,) = import_findings(write_structure_set(tmp_path / "rs.dcm", ct, polygons, "1.2.3"), ct)
    assert finding.mask_on(ct).sum() == 20 * 20 * 4 * step


def test_a_seg_with_only_a_slice_thickness_is_one_finding_on_the_thin_reconstruction(dicom_ct, tmp_path):
    write_dicom(tmp_path, dicom_ct, [node := create_finding(dicom_ct, dicom_ct.to_ras((30, 30, 8)), 12)])
    dataset = pydicom.dcmread(tmp_path / "seg.dcm")
    del dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices
    dataset.save_as(tmp_path / "seg.dcm")
    thin_ct = Image(dicom_ct.array.repeat(3, 0), dicom_ct.ijk_to_ras @ np.diag([1, 1, 1 / 3, 1]))
    (finding,) = import_findings(tmp_path / "seg.dcm", thin_ct, kind="node")
    assert finding.measurement.volume_mm3 == pytest.approx(node.measurement.volume_mm3)


@pytest.mark.parametrize("seed", range(5))
def test_polygon_filling_matches_matplotlib(seed):
    generator = np.random.default_rng(seed)
    angles = np.sort(generator.uniform(0, 2 * np.pi, 30))
    polygon = (20, 15) + generator.uniform(5, 25, (30, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    expected = Polygon(polygon).contains_points(np.indices((30, 40))[::-1].reshape(2, -1).T).reshape(30, 40)
    np.testing.assert_array_equal(fill_polygons([polygon], (30, 40)), expected)


def assert_same_review(imported, exported):
    assert len(imported) == len(exported)
    for finding, original in zip(imported, exported, strict=True):
        for name in ("id", "kind", "review", "provenance", "region", "suggested_station", "count", "suspicion"):
            assert getattr(finding, name) == getattr(original, name)
        np.testing.assert_array_equal(finding.outline.array, original.outline.array)
        for axis in ("long", "short"):
            np.testing.assert_allclose(get_caliper(finding, axis), get_caliper(original, axis), atol=1e-3)


def test_our_own_seg_and_sr_return_the_same_ct_review(dicom_ct, tmp_path):
    review = Review("accepted", "größer\n=1+1", "7 subcarinal", is_target=True, number=4, outline_edited=True)
    node = create_finding(dicom_ct, dicom_ct.to_ras((30, 30, 8)), 12, region="mediastinum", review=review)
    start, end = node.measurement.short_caliper
    node = replace_caliper(replace(node, suggested_station="5 subaortic"), "short", (start, (end[0] + 3, *end[1:])))
    lesion = create_finding(
        dicom_ct, dicom_ct.to_ras((60, 55, 18)), 7, "lesion", review=Review(number=9, organ="thymus")
    )
    findings = [node, lesion.with_provenance(origin="tracked", score=None, match_uncertainty="it is displaced")]
    write_dicom(tmp_path / "out", dicom_ct, findings)
    for path in ("out", "out/seg.dcm", "out/sr.dcm"):
        assert_same_review(import_findings(tmp_path / path, dicom_ct), findings)
    without_files = import_findings(tmp_path / "out", Image(dicom_ct.array, dicom_ct.ijk_to_ras))
    assert without_files[0].short_axis_mm == pytest.approx(node.short_axis_mm, abs=1e-3)
    for name in ("seg", "sr"):  # as an archive delivers them
        (tmp_path / "archive" / name).mkdir(parents=True)
        shutil.copy(tmp_path / "out" / f"{name}.dcm", tmp_path / "archive" / name / "1-1.dcm")
    assert_same_review(import_findings(tmp_path / "archive", dicom_ct), findings)
    (tmp_path / "out/sr.dcm").unlink()
    assert [(finding.id, finding.review.number) for finding in import_findings(tmp_path / "out", dicom_ct)] == [
        (node.id, 4),
        (lesion.id, 9),
    ]


@pytest.fixture
def mammogram(tmp_path):
    rows, columns = np.indices((203, 151))
    pixels = (100 + 1000 * (np.hypot(rows - 100, columns) < 95) + rows).astype(np.uint16)
    return read_mammogram(save_dataset(tmp_path / "image/m.dcm", create_mammogram_dataset(pixels)))


def test_our_own_seg_and_sr_return_the_same_mammogram_review(mammogram, tmp_path):
    review = Review("accepted", birads="4B", number=1, shape="oval", margin="spiculated")
    findings = [
        create_finding(mammogram, mammogram.to_ras((40, 80, 0)), 8, "mass", review=review, suspicion=0.625),
        create_finding(
            mammogram, mammogram.to_ras((30, 130, 0)), 4, "calcifications", count=7, review=Review(number=2)
        ),
        *(
            create_finding(mammogram, mammogram.to_ras((60, 100, 0)), number, kind, review=Review(number=number))
            for number, kind in enumerate(("asymmetry", "distortion", "intramammary_node"), 3)
        ),
    ]
    write_dicom(tmp_path / "out", mammogram, findings)
    assert_same_review(import_findings(tmp_path / "out/seg.dcm", mammogram), findings)


def test_a_png_mask_is_paired_with_a_mammogram_by_index(mammogram, tmp_path):
    mask = np.zeros(mammogram.array.shape[1:], np.uint8)
    mask[50:70, 10:40] = 255
    PIL.Image.fromarray(mask).save(tmp_path / "mask.png")
    (finding,) = import_findings(tmp_path / "mask.png", mammogram)
    assert finding.kind == "mass"
    np.testing.assert_array_equal(finding.mask_on(mammogram)[0], mask > 0)
    PIL.Image.fromarray(mask[:100]).save(tmp_path / "mask.png")
    with pytest.raises(InputError, match="not the size"):
        import_findings(tmp_path / "mask.png", mammogram)


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg"])
def test_an_antialiased_mask_is_one_finding(mammogram, tmp_path, name):
    rows, columns = np.indices(mammogram.array.shape[1:])
    coverage = np.clip(20.5 - np.hypot(rows - 100, columns - 50), 0, 1)
    PIL.Image.fromarray((255 * coverage).astype(np.uint8)).save(tmp_path / name)
    (finding,) = import_findings(tmp_path / name, mammogram)
    assert finding.mask_on(mammogram).sum() == pytest.approx(np.pi * 20**2, rel=0.02)


@pytest.mark.parametrize(("name", "expected"), [("Non-calcified mass", "mass"), ("Microcalcs", "calcifications")])
def test_a_mammogram_segment_s_name_gives_its_kind(name, expected):
    assert infer_kind(name, "MG") == expected


def test_a_file_that_is_no_segmentation_of_the_image_is_rejected_with_its_cause(dicom_ct, tmp_path):
    save_volume(tmp_path / "ct.nrrd", dicom_ct)
    save_volume(tmp_path / "far.nrrd", Image(create_labels(dicom_ct), dicom_ct.ijk_to_ras + np.eye(4, k=3) * 900))
    (tmp_path / "notes.txt").write_text("text")
    write_dicom(tmp_path / "out", dicom_ct, [create_finding(dicom_ct, dicom_ct.to_ras((30, 30, 8)), 9)])
    (tmp_path / "cut.dcm").write_bytes((tmp_path / "out/seg.dcm").read_bytes()[:-500])
    (tmp_path / "out/seg.dcm").unlink()
    for path, message in {
        "ct.nrrd": "not a label map",
        "far.nrrd": "outside the image",
        "notes.txt": "not a DICOM, NIfTI",
        "cut.dcm": "truncated",
        "out/sr.dcm": "without masks",
        "ct": "no DICOM SEG",
        "ct/0000.dcm": "not a segmentation",
    }.items():
        with pytest.raises(InputError, match=message):
            import_findings(tmp_path / path, dicom_ct)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Segment_3", ("node", "", "")),
        ("Station 7", ("node", "7 subcarinal", "")),
        ("LN_10L", ("node", "10L hilar", "")),
        ("aortocaval", ("node", "Aortocaval", "")),
        ("Lung nodule 2", ("lesion", "", "lung")),
        ("Hilar lung tumour", ("lesion", "", "lung")),
        ("Paratracheal, not a node", ("lesion", "", "")),
        ("Rib 4L", ("lesion", "4L lower paratracheal", "")),
        ("Hilar lymph node, tumour", ("node", "", "")),
        ("Adrenal, not a node", ("lesion", "", "adrenal")),
    ],
)
def test_a_segment_s_name_gives_its_kind_station_and_organ(name, expected):
    assert (infer_kind(name, "CT"), infer_station(name), infer_organ(name)) == expected


def test_an_import_replaces_a_detection_of_the_same_lesion_and_is_not_listed_twice(ct):
    detection = create_finding(ct, ct.to_ras((30, 30, 8)), 11)
    imported = [
        replace_review_fields(create_finding(ct, ct.to_ras(ijk), 12, origin="imported"), is_target=True)
        for ijk in ((30, 30, 8), (70, 20, 8), (60, 55, 18))
    ]
    state = add_imported_findings(ReviewState().replace_detections([detection], DetectionRun()), imported)
    assert [finding.id for finding in state.findings] == [finding.id for finding in imported]
    assert len(state.targets) == 2
    assert add_imported_findings(state, imported) == state
    edited = replace(state.findings[0], outline=detection.outline, measurement=detection.measurement)
    state = state.replace_finding(edited)
    assert add_imported_findings(state, imported) == state


@pytest.mark.parametrize("name", ["case_0140", "case_0281", "case_0626"])
def test_the_lnq_segs_have_the_voxels_of_their_label_maps(shared_data, name):
    if not (directory := shared_data / "ct-public" / name).is_dir():
        pytest.skip("needs the staged public CTs")
    ct, labels = read_ct(directory), read_volume(shared_data / "ct-labels" / f"{name}_nodes.nii.gz").array
    findings = import_findings(shared_data / "ct-labels" / f"{name}_seg", ct)
    assert len(findings) == labels.max()
    np.testing.assert_array_equal(combine_masks(findings, ct), labels > 0)


def test_an_lctsc_rtstruct_has_the_voxels_that_matplotlib_finds_inside_its_contours(shared_data):
    name = "LCTSC-Test-S1-101_79262"
    if not (directory := shared_data / "ct-public" / name).is_dir():
        pytest.skip("needs the staged public CTs")
    ct, (path,) = read_ct(directory), (shared_data / "ct-labels" / f"{name}_rtstruct").iterdir()
    findings, dataset = import_findings(path, ct), pydicom.dcmread(path)
    pixel_centers = np.indices(ct.array.shape[1:])[::-1].reshape(2, -1).T
    for roi, contours in zip(dataset.StructureSetROISequence, dataset.ROIContourSequence, strict=True):
        mask = combine_masks([finding for finding in findings if finding.review.note == roi.ROIName], ct) > 0
        polygons = [ct.to_ijk(np.reshape(item.ContourData, (-1, 3)) @ LPS[:3, :3]) for item in contours.ContourSequence]
        slice_indices = np.array([round(polygon[0, 2]) for polygon in polygons])
        assert set(np.flatnonzero(mask.any((1, 2)))) <= set(slice_indices)
        k = np.sort(slice_indices)[len(polygons) // 2]
        paths = [Polygon(polygon[:, :2]) for polygon in polygons if round(polygon[0, 2]) == k]
        expected = np.sum([path.contains_points(pixel_centers) for path in paths], axis=0) % 2 == 1
        assert np.count_nonzero(mask[k].ravel() != expected) <= 0.002 * expected.sum()  # centers on an edge


@pytest.mark.parametrize(
    "name", ["Station 7 left gastric artery", "Level II cystic", "4R Lesion", "Target lesion 1 (4R)"]
)
def test_a_segment_that_names_its_station_is_a_node(name):
    assert infer_kind(name, "CT") == "node"
