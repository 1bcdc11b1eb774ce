"""Several series or acquisitions are never interleaved."""

import numpy as np
import pytest

from lesioncad import Image, InputError, read_ct
from lesioncad.errors import AmbiguousInputError, CorruptFileError
from lesioncad.imaging.volume_conversion import convert_ct_volume
from Testing.imaging.writers import (
    assert_same_in_space,
    create_ct_slices,
    create_enhanced_ct,
    create_sequence_item,
    save_dataset,
    save_datasets,
)


def create_other_phase(ct, count=12, shift_mm=0):
    matrix = ct.ijk_to_ras.copy()
    matrix[2, 3] += shift_mm
    return Image(ct.array[:count] + 7, matrix)


def test_real_series_with_two_acquisitions_selects_the_longer(shared_data):
    image = read_ct(shared_data / "ct" / "HCC_007")
    assert len(image.array) == 115
    assert image.spacing[2] == pytest.approx(2.5)
    assert "series 4.3" in image.source.notes[0]


@pytest.mark.parametrize("shift_mm", [0, 1.25])
def test_longer_acquisition_is_selected(ct, tmp_path, shift_mm):
    short = create_other_phase(ct, shift_mm=shift_mm)
    save_datasets(tmp_path, create_ct_slices(short, AcquisitionNumber=1) + create_ct_slices(ct, AcquisitionNumber=3))
    image = read_ct(tmp_path)
    assert_same_in_space(image, ct)
    assert "series 2.3" in image.source.notes[0]
    assert "--series: 2.1" in image.source.notes[0]


def test_shorter_acquisition_is_selected_by_label_or_by_file(ct, tmp_path):
    short = create_other_phase(ct)
    save_datasets(tmp_path, create_ct_slices(short, AcquisitionNumber=1) + create_ct_slices(ct, AcquisitionNumber=3))
    assert_same_in_space(read_ct(tmp_path, series="2.1"), short)
    assert_same_in_space(read_ct(tmp_path / "0000.dcm"), short)


@pytest.mark.parametrize("shift_mm", [0, 1.25])
def test_acquisitions_without_numbers_are_split_by_instance_order(ct, tmp_path, shift_mm):
    slices = create_ct_slices(create_other_phase(ct, shift_mm=shift_mm)) + create_ct_slices(ct)
    for number, dataset in enumerate(slices):
        dataset.InstanceNumber = number
    assert_same_in_space(read_ct(save_datasets(tmp_path, slices)), ct)


def test_interleaved_volume_is_reread(ct, tmp_path):
    save_datasets(
        tmp_path,
        create_ct_slices(ct, AcquisitionNumber=3) + create_ct_slices(create_other_phase(ct), AcquisitionNumber=1),
    )
    files, interleaved = sorted(tmp_path.iterdir()), np.concatenate([ct.array, ct.array[:12]])
    for source_files in (files, files[:1]):
        assert_same_in_space(convert_ct_volume(interleaved, ct.ijk_to_ras, source_files), ct)


def test_filtered_volume_is_not_reread(ct, tmp_path):
    files = sorted(save_datasets(tmp_path, create_ct_slices(ct)).iterdir())
    filtered = ct.with_array(ct.array + 1)
    assert_same_in_space(convert_ct_volume(filtered.array, ct.ijk_to_ras, files), filtered)


def test_volume_is_not_replaced_by_a_similar_phase(ct, tmp_path):
    noise = np.random.default_rng(0).integers(-30, 30, ct.array.shape)
    files = sorted(
        save_datasets(tmp_path, create_ct_slices(ct.with_array((ct.array + noise).clip(-1024)))[:16]).iterdir()
    )
    image = convert_ct_volume(ct.array, ct.ijk_to_ras, files)
    assert np.array_equal(image.array, ct.array) and not image.source.dicom_files


def test_cropped_volume_matches_only_its_source_files(ct, tmp_path):
    block, files = ct.crop(np.s_[3:15, 10:60, 20:90]), sorted(save_datasets(tmp_path, create_ct_slices(ct)).iterdir())
    assert convert_ct_volume(block.array, block.ijk_to_ras, files).source.dicom_files
    save_datasets(tmp_path, create_ct_slices(ct.with_array(ct.array[:, ::-1]), PatientID="other"))
    assert not convert_ct_volume(block.array, block.ijk_to_ras, files).source.dicom_files


def test_slice_thickness_is_that_of_the_thickest_range(ct, tmp_path):
    slices = create_ct_slices(ct, SliceThickness=10)[:4:4] + create_ct_slices(ct)[3:]
    assert read_ct(save_datasets(tmp_path, slices)).source.slice_mm == 10


def test_indistinguishable_acquisitions_are_rejected(ct, tmp_path):
    with pytest.raises(AmbiguousInputError, match="share one position"):
        read_ct(save_datasets(tmp_path, create_ct_slices(ct) + create_ct_slices(create_other_phase(ct))))


@pytest.mark.parametrize("numbers", [range(24), [k // 4 for k in range(24)], [k * 7 % 24 for k in range(24)]])
def test_range_with_many_acquisition_numbers_is_one_stack(ct, tmp_path, numbers):
    slices = create_ct_slices(ct)
    for dataset, number in zip(slices, numbers, strict=True):
        dataset.AcquisitionNumber = number
    assert_same_in_space(read_ct(save_datasets(tmp_path, slices)), ct)


def test_files_with_distinct_series_uids_are_one_series(ct, tmp_path):
    slices = create_ct_slices(ct)
    for dataset in slices:
        dataset.SeriesInstanceUID = dataset.SOPInstanceUID
    assert_same_in_space(read_ct(save_datasets(tmp_path, slices)), ct)


@pytest.mark.parametrize(
    ("preferred", "alternative"),
    [
        ({"ConvolutionKernel": "B31f"}, {"ConvolutionKernel": "B70f"}),
        ({"ConvolutionKernel": "STANDARD"}, {"ConvolutionKernel": "LUNG"}),
        ({"ContrastBolusAgent": "Iohexol"}, {}),
        ({"RescaleType": "US", "SliceThickness": 5}, {"RescaleType": "mg/ml"}),
        ({}, {"SliceThickness": 5}),
        ({}, {"SliceThickness": 8, "ContrastBolusAgent": "Iohexol"}),
        ({}, {"ImageType": ["DERIVED", "SECONDARY", "AXIAL", "MIP"]}),
        ({}, {"Modality": "PT"}),
    ],
    ids=str,
)
def test_preferred_series_is_selected(ct, tmp_path, preferred, alternative):
    save_datasets(
        tmp_path / "a",
        create_ct_slices(create_other_phase(ct, 24), SeriesInstanceUID="2.25.5", SeriesNumber=5, **alternative),
    )
    save_datasets(tmp_path / "b", create_ct_slices(ct, **preferred))
    assert_same_in_space(read_ct(tmp_path), ct)


@pytest.mark.parametrize("study", ["2.25.10", "2.25.99"], ids=["one study", "two studies"])
def test_ambiguous_series_are_listed_and_selectable(ct, tmp_path, study):
    other = create_other_phase(ct, 24)
    alternative = create_ct_slices(other, StudyInstanceUID=study, SeriesInstanceUID="2.25.5", SeriesNumber=5)
    save_datasets(tmp_path, create_ct_slices(ct) + alternative)
    for series in (None, 9):
        with pytest.raises(InputError, match=r"--series 2: 24 axial slices of 2.5 mm\n  --series 5"):
            read_ct(tmp_path, series=series)
    assert_same_in_space(read_ct(tmp_path, series=5), other)
    assert_same_in_space(read_ct(tmp_path, series="2.25.11"), ct)


def test_enhanced_file_with_contrast_is_preferred(ct, tmp_path):
    for name, image, administered in (("2.25.5", create_other_phase(ct, 24), "NO"), ("2.25.6", ct, "YES")):
        dataset = create_enhanced_ct(image)
        dataset.SeriesInstanceUID = name
        dataset.SharedFunctionalGroupsSequence[0].ContrastBolusUsageSequence = [
            create_sequence_item(ContrastBolusAgentAdministered=administered)
        ]
        save_dataset(tmp_path / name, dataset)
    assert_same_in_space(read_ct(tmp_path), ct)


def test_empty_slice_file_is_rejected_and_other_empty_files_are_ignored(ct, tmp_path):
    (save_datasets(tmp_path, create_ct_slices(ct)) / "done.txt").touch()
    assert_same_in_space(read_ct(tmp_path), ct)
    (tmp_path / "0023.dcm").write_bytes(b"")
    for path in (tmp_path, tmp_path / "0000.dcm"):
        with pytest.raises(CorruptFileError, match=r"0023\.dcm"):
            read_ct(path)
