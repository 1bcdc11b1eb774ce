"""The content of the SEG and the SR."""

import errno
from dataclasses import replace

import numpy as np
import PIL.Image
import pydicom
import pytest

from lesioncad import read_ct, read_mammogram
from lesioncad.export.dicom import write_dicom
from lesioncad.findings.review import Review
from lesioncad.imaging.masks import compute_dice
from lesioncad.review.edits import replace_caliper
from Testing.export.dicom_readers import (
    AREA,
    LONG_AXIS,
    SHORT_AXIS,
    VOLUME,
    assert_valid,
    create_finding,
    create_nodes,
    find_content_items,
    get_caliper_lps,
    get_measurements,
    read_groups_with_dcmqi,
    read_masks_with_dcmqi,
)
from Testing.imaging.writers import (
    LPS,
    create_ct_slices,
    create_enhanced_ct,
    create_mammogram_dataset,
    reorder_axes,
    run_tool,
    save_dataset,
    save_datasets,
)


@pytest.mark.parametrize("encoding", ["axial", "feet first", "coronal", "enhanced"])
def test_dcmqi_reads_back_the_same_voxels_and_measurements(ct, tmp_path, encoding):
    order, flips = {"feet first": ((0, 1, 2), (0, 2)), "coronal": ((0, 2, 1), (1,))}.get(encoding, ((0, 1, 2), ()))
    slices = [create_enhanced_ct(ct)] if encoding == "enhanced" else create_ct_slices(reorder_axes(ct, order, flips))
    image = read_ct(save_datasets(tmp_path / "in", slices))
    findings = create_nodes(image, ct)
    assert_valid(write_dicom(tmp_path, image, findings))
    reported_findings, groups = findings[::2], read_groups_with_dcmqi(tmp_path)
    assert [group["TrackingIdentifier"] for group in groups] == ["Node 1", "Node 3"]
    for finding, mask, group in zip(reported_findings, read_masks_with_dcmqi(tmp_path), groups, strict=True):
        assert compute_dice(mask, finding.outline) == pytest.approx(1)
        expected = finding.short_axis_mm, finding.long_axis_mm, finding.measurement.volume_mm3
        assert [get_measurements(group)[code] for code in (SHORT_AXIS, LONG_AXIS, VOLUME)] == pytest.approx(
            expected, abs=1e-3
        )
    if encoding != "enhanced":
        for finding, axis_item in zip(
            reported_findings, find_content_items(pydicom.dcmread(tmp_path / "sr.dcm"), SHORT_AXIS), strict=True
        ):
            expected = np.array(finding.measurement.short_caliper) @ LPS[:3, :3]
            assert get_caliper_lps(axis_item, slices) == pytest.approx(expected, abs=1e-3)


@pytest.fixture(scope="module")
def exported(ct, tmp_path_factory):
    """The source slices, the SEG and the SR of three reviewed nodes."""
    tmp_path = tmp_path_factory.mktemp("export")
    slices = create_ct_slices(ct)
    image = read_ct(save_datasets(tmp_path / "in", slices))
    seg, report = map(pydicom.dcmread, write_dicom(tmp_path, image, create_nodes(image, ct)))
    return slices, seg, report


def test_both_objects_belong_to_the_sources_study(exported):
    for dataset in exported[1:]:
        assert (dataset.StudyInstanceUID, dataset.PatientName, dataset.PatientID) == (
            "2.25.10",
            "Müller^Zoë",
            "SECRET-4711",
        )


def test_segments_and_groups_share_tracking_uids(exported):
    _, seg, report = exported
    assert [item.UID for item in find_content_items(report, "112040")] == [
        segment.TrackingUID for segment in seg.SegmentSequence
    ]


def test_segments_state_their_algorithm_type_and_codes(exported):
    _, seg, _ = exported
    assert [segment.SegmentAlgorithmType for segment in seg.SegmentSequence] == ["AUTOMATIC", "SEMIAUTOMATIC"]
    assert seg.SegmentSequence[0].SegmentedPropertyTypeCodeSequence[0].CodeValue == "59441001"
    assert seg.SegmentSequence[0].AnatomicRegionSequence[0].CodeValue == "62683002"


def test_a_note_becomes_valid_dicom_text(exported):
    *_, report = exported
    assert [item.TextValue for item in find_content_items(report, "121106")] == ["größer\r\n<b>=1+1"]


def test_only_a_valid_score_is_reported(exported):
    *_, report = exported
    assert len(find_content_items(report, "score")) == 1  # the other lies where the model was not trained


def test_each_seg_frame_lies_on_the_slice_that_it_refers_to(exported):
    slices, seg, _ = exported
    positions = {dicom_slice.SOPInstanceUID: dicom_slice.ImagePositionPatient for dicom_slice in slices}
    for groups in seg.PerFrameFunctionalGroupsSequence:
        source = groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        assert groups.PlanePositionSequence[0].ImagePositionPatient == pytest.approx(list(positions[source]))


def test_the_report_warns_only_of_inconsistent_calipers(ct, tmp_path):
    image = read_ct(save_datasets(tmp_path / "in", create_ct_slices(ct)))
    valid_finding, _, other = create_nodes(image, ct)
    start, end = np.array(other.measurement.short_caliper)
    stretched = replace_caliper(other, "short", (tuple(start), tuple(start + 3 * (end - start))))
    _, report = map(pydicom.dcmread, write_dicom(tmp_path, image, [valid_finding, stretched]))
    (warning,) = find_content_items(report, "warning")
    assert "short axis is longer" in warning.TextValue


@pytest.mark.parametrize("overlap", [False, True])
def test_a_mammogram_without_a_frame_of_reference(sample_mammogram, tmp_path, overlap):
    pixels = np.ascontiguousarray(sample_mammogram.array[0, 1000:3408:8, 8:1600:8])  # a frame is no whole byte
    dataset = create_mammogram_dataset(
        pixels, ImagerPixelSpacing=[0.4, 0.3], ImageLaterality="L", PatientOrientation=["A", "R"]
    )
    image = read_mammogram(save_dataset(tmp_path / "in.dcm", dataset))
    findings = [
        create_finding(image, (-20, -40, 0), 9, "mass", review=Review(birads="4A")),
        create_finding(image, (-20, -44 if overlap else -90, 0), 5, "calcifications", count=7),
    ]
    paths = write_dicom(tmp_path, image, findings)
    assert_valid(paths)
    assert pydicom.dcmread(paths[0]).SegmentsOverlap == ("YES" if overlap else "NO")
    run_tool("dcm2pnm", "+Fa", "+op", paths[0], tmp_path / "frame")
    for index, (finding, group) in enumerate(zip(findings, read_groups_with_dcmqi(tmp_path), strict=True)):
        frame = np.array(PIL.Image.open(tmp_path / f"frame.{index}.pgm"))
        assert np.array_equal(frame > 0, finding.mask_on(image)[0])
        assert get_measurements(group)[LONG_AXIS] == pytest.approx(finding.long_axis_mm, abs=1e-3)
        assert get_measurements(group)[AREA] == pytest.approx(np.count_nonzero(frame) * 0.12, abs=1e-3)
    dump = run_tool("dsrdump", "+Pc", paths[1])
    assert all(word in dump for word in ("129788004", "129769006", "76752008", '"Left"', '"4A"'))
    line = np.reshape(
        find_content_items(pydicom.dcmread(paths[1]), LONG_AXIS)[0].ContentSequence[-1].GraphicData, (2, 2)
    )
    assert (line - 0.5) * (-0.3, -0.4) == pytest.approx(np.array(findings[0].measurement.long_caliper)[:, :2], abs=1e-3)


def test_with_every_finding_rejected_only_a_report_remains(ct, tmp_path):
    image = read_ct(save_datasets(tmp_path / "in", create_ct_slices(ct)))
    findings = create_nodes(image, ct)
    write_dicom(tmp_path, image, findings)
    paths = write_dicom(tmp_path, image, [replace(finding, review=Review("rejected")) for finding in findings])
    assert paths == list(tmp_path.glob("*.dcm")) == [tmp_path / "sr.dcm"]
    assert_valid(paths)
    assert "no finding is reported" in run_tool("dsrdump", "+Pl", paths[0])


def test_a_full_disk_leaves_the_earlier_pair(ct, tmp_path, monkeypatch):
    image = read_ct(save_datasets(tmp_path / "in", create_ct_slices(ct)))
    before = {path: path.read_bytes() for path in write_dicom(tmp_path / "out", image, create_nodes(image, ct))}
    save_as = pydicom.Dataset.save_as

    def fail_on_sr(dataset, path, **options):
        if dataset.Modality == "SR":
            raise OSError(errno.ENOSPC, "No space left on device")
        save_as(dataset, path, **options)

    monkeypatch.setattr(pydicom.Dataset, "save_as", fail_on_sr)
    with pytest.raises(OSError, match="No space"):
        write_dicom(tmp_path / "out", image, create_nodes(image, ct))
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_the_report_says_what_was_not_searched_and_stays_valid(tmp_path):
    pixels = np.arange(4800, dtype=np.uint16).reshape(80, 60)
    mammogram = read_mammogram(save_dataset(tmp_path / "film.dcm", create_mammogram_dataset(pixels)), 0.5)
    mass = create_finding(mammogram, mammogram.to_ras((30, 40, 0)), 6, "mass")
    assert_valid(write_dicom(tmp_path, mammogram, [mass], notes=["Only a part was read."]))
    text = run_tool("dsrdump", "+Pl", tmp_path / "sr.dcm")
    assert "Only a part was read." in text and "Calcifications were not searched for" in text
    assert len(read_groups_with_dcmqi(tmp_path)) == 1


@pytest.mark.parametrize("scores", [(0.75, 0.75), (None, 0.75), (0.75, None), (None, None)])
def test_numbers_of_one_position_have_one_meaning_in_every_group(tmp_path, scores):
    pixels = np.arange(4800, dtype=np.uint16).reshape(80, 60)
    mammogram = read_mammogram(save_dataset(tmp_path / "film.dcm", create_mammogram_dataset(pixels)), 0.5)
    mass = create_finding(mammogram, mammogram.to_ras((30, 20, 0)), 5, "mass", suspicion=0.9)
    cluster = create_finding(mammogram, mammogram.to_ras((30, 60, 0)), 5, "calcifications", count=7)
    findings = [finding.with_provenance(score=score) for finding, score in zip((mass, cluster), scores, strict=True)]
    paths = write_dicom(tmp_path, mammogram, findings)
    assert_valid(paths)
    shorter, longer = sorted((list(get_measurements(group)) for group in read_groups_with_dcmqi(tmp_path)), key=len)
    assert longer[: len(shorter)] == shorter
    (count,) = find_content_items(pydicom.dcmread(paths[1]), "111038")
    assert float(count.get("TextValue") or count.MeasuredValueSequence[0].NumericValue) == 7


@pytest.mark.parametrize("kind", ["node", "lesion"])
def test_an_axis_has_its_caliper_as_its_only_child(ct, tmp_path, kind):
    image = read_ct(save_datasets(tmp_path / "in", create_ct_slices(ct)))
    paths = write_dicom(tmp_path, image, [create_finding(image, ct.to_ras((30, 30, 8)), 12, kind)])
    assert_valid(paths)
    report = pydicom.dcmread(paths[1])
    axes = find_content_items(report, SHORT_AXIS) + find_content_items(report, LONG_AXIS)
    assert [[child.ValueType for child in axis.ContentSequence] for axis in axes] == [["SCOORD"], ["SCOORD"]]
    assert [method.ConceptCodeSequence[0].CodeValue for method in find_content_items(report, "370129005")] == ["126081"]


def test_the_tracking_uid_is_the_findings_id(ct, tmp_path):
    image = read_ct(save_datasets(tmp_path / "in", create_ct_slices(ct)))
    finding = create_finding(image, ct.to_ras((30, 30, 8)), 12, id="00000000-0000-0000-0000-0000000001ff")
    assert pydicom.dcmread(write_dicom(tmp_path, image, [finding])[0]).SegmentSequence[0].TrackingUID == "2.25.511"
