"""DICOM export from unusual and invalid sources."""

import numpy as np
import pydicom
import pytest

from lesioncad import Image, read_ct, read_mammogram
from lesioncad.errors import CorruptFileError, GeometryError, UnsupportedInputError
from lesioncad.export.dicom import write_dicom
from lesioncad.findings.review import Review
from Testing.export.dicom_readers import assert_valid, create_finding, create_nodes, find_content_items
from Testing.imaging.writers import (
    create_ct_slices,
    create_enhanced_ct,
    create_mammogram_dataset,
    create_sequence_item,
    save_dataset,
    save_datasets,
    save_volume,
)


def test_references_into_a_multi_frame_file_name_the_right_frame(ct, tmp_path):
    source = create_enhanced_ct(ct)
    image = read_ct(save_dataset(tmp_path / "in.dcm", source))
    seg, report = map(pydicom.dcmread, write_dicom(tmp_path, image, create_nodes(image, ct)))
    for groups in seg.PerFrameFunctionalGroupsSequence:
        reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
        position = source.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1].PlanePositionSequence[0]
        assert groups.PlanePositionSequence[0].ImagePositionPatient == pytest.approx(
            list(position.ImagePositionPatient)
        )
    (source_series, _) = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    assert [item.ReferencedSOPInstanceUID for item in source_series.ReferencedSOPSequence] == [source.SOPInstanceUID]
    classes = {element.value for element in report.iterall() if element.keyword == "ReferencedSOPClassUID"}
    assert classes == {source.SOPClassUID, seg.SOPClassUID}


def test_a_tilted_scan_with_a_missing_slice_is_exported_on_its_real_slices(ct, tmp_path):
    sheared = ct.ijk_to_ras.copy()
    sheared[1, 2] = 0.6
    slices = create_ct_slices(tilted := Image(ct.array, sheared))
    image = read_ct(save_datasets(tmp_path / "in", slices[:9] + slices[10:]))
    findings = [
        create_finding(image, tilted.to_ras((30, 30, 8)), 12),
        create_finding(image, tilted.to_ras((80, 60, 9)), 2.2),
    ]
    paths = write_dicom(tmp_path, image, findings)
    assert_valid(paths)
    frames, mask = pydicom.dcmread(paths[0]).pixel_array, findings[0].mask_on(image)
    expected = [plane for k, plane in enumerate(mask) if k != 9 and plane.any()]
    assert sorted(frame.tobytes() for frame in frames[:-1]) == sorted(plane.tobytes() for plane in expected)
    assert frames[-1].sum() == findings[1].outline.array.sum()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_invalid_source_attributes_give_valid_objects(ct, tmp_path):
    invalid_values = {
        "PatientBirthDate": "00000000",
        "PatientSex": "ANON",
        "StudyDate": "20201399",
        "StudyTime": "99xx",
    }
    invalid_values |= {"PatientAge": "old", "AccessionNumber": "x" * 40, "SeriesNumber": None, "SliceThickness": ""}
    invalid_values |= dict.fromkeys(
        ("PatientName", "PatientID", "StudyID", "FrameOfReferenceUID", "ReferringPhysicianName")
    )
    image = read_ct(save_datasets(tmp_path / "in", create_ct_slices(ct, **invalid_values)))
    assert_valid(write_dicom(tmp_path, image, create_nodes(image, ct)))


def test_a_source_that_is_not_dicom_is_rejected(ct, tmp_path):
    with pytest.raises(UnsupportedInputError):
        write_dicom(tmp_path, read_ct(save_volume(tmp_path / "ct.nii", ct)), [])


def test_a_moved_image_is_rejected(ct, tmp_path):
    image = read_ct(save_datasets(tmp_path / "in", create_ct_slices(ct)))
    moved = image.ijk_to_ras.copy()
    moved[0, 3] += 3
    with pytest.raises(GeometryError):
        write_dicom(tmp_path, Image(image.array, moved, image.source), [])


def test_source_files_replaced_by_another_patients_are_rejected(ct, tmp_path):
    pixels = np.arange(64 * 64, dtype=np.uint16).reshape(64, 64)
    images = [
        read_ct(save_datasets(tmp_path / "ct", create_ct_slices(ct))),
        read_mammogram(save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(pixels))),
    ]
    save_dataset(tmp_path / "ct" / "0005.dcm", create_ct_slices(ct, PatientID="other")[5])
    save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(pixels, PatientID="other"))
    for image in images:
        with pytest.raises(CorruptFileError):
            write_dicom(tmp_path / "out", image, [])


def test_the_seg_refers_to_the_phase_that_was_read(ct, tmp_path):
    dataset = create_enhanced_ct(ct)
    frames = dataset.PerFrameFunctionalGroupsSequence
    for number, groups in enumerate(frames):
        groups.PlanePositionSequence = frames[number % 12].PlanePositionSequence
        groups.FrameContentSequence = [create_sequence_item(FrameAcquisitionNumber=1 + number // 12)]
    path = save_dataset(tmp_path / "in.dcm", dataset)
    for phase in (0, 1):
        image = read_ct(path, series=f"2.{phase + 1}")
        seg = pydicom.dcmread(write_dicom(tmp_path, image, [create_finding(image, image.to_ras((30, 30, 6)), 6)])[0])
        sources = [
            groups.DerivationImageSequence[0].SourceImageSequence[0] for groups in seg.PerFrameFunctionalGroupsSequence
        ]
        assert {(source.ReferencedFrameNumber - 1) // 12 for source in sources} == {phase}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("character_set", "encoded_name"),
    [
        (None, "测试^病人".encode("gbk")),
        (None, "乗^乛".encode("gbk")),  # its second bytes include the backslash that separates values
        (None, "Müller^Zoë".encode()),
        ("ISO_IR 100", "Иванов^Иван".encode("cp1251")),
        ("ISO_IR 192", "Müller^Zoë".encode("latin-1")),
        ("ISO_IR 144", "Иванов^Иван".encode("iso8859-5")),
        ("GB18030", "测试^病人".encode("gb18030")),
        ("no such set", "测试^病人".encode("gbk")),
        (["", "ISO 2022 IR 87"], ("Yamada^Tarou" * 4 + "=山田^太郎=やまだ^たろう").encode("iso2022_jp")),
    ],
)
def test_identity_keeps_its_bytes_and_a_note_its_meaning(tmp_path, character_set, encoded_name):
    placeholder, note = b"#" * 100, "größer ☃ 病"
    header = create_mammogram_dataset(np.arange(4800, dtype=np.uint16).reshape(80, 60))
    header.pop("SpecificCharacterSet")
    if character_set:
        header.SpecificCharacterSet = character_set
    keywords = ("PatientName", "PatientID", "ReferringPhysicianName", "StudyDescription")
    header.update(dict.fromkeys(keywords, placeholder.decode()))
    path = save_dataset(tmp_path / "film.dcm", header)
    path.write_bytes(path.read_bytes().replace(placeholder, encoded_name.ljust(len(placeholder))))
    mammogram = read_mammogram(path, 0.5)
    mass = create_finding(mammogram, mammogram.to_ras((30, 40, 0)), 6, "mass", review=Review(note=note))
    for written in map(pydicom.dcmread, write_dicom(tmp_path, mammogram, [mass])):
        assert [written.get_item(keyword).value.rstrip() for keyword in keywords] == [encoded_name] * 4
        assert written.get("SpecificCharacterSet") == character_set
    assert note in [comment.TextValue for comment in find_content_items(written, "121106")]
