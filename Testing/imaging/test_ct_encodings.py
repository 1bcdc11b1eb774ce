"""Every encoding of one CT gives the same voxels at the same positions."""

import gzip
import io
import struct
from itertools import permutations

import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate

from lesioncad import read_ct
from Testing.imaging.writers import (
    LPS,
    assert_same_in_space,
    create_ct_slices,
    create_dataset,
    create_enhanced_ct,
    reorder_axes,
    run_tool,
    save_dataset,
    save_datasets,
    save_volume,
)


def test_sample_matches_itk(sample_ct, sample_ct_path):
    volume = sitk.ReadImage(sample_ct_path)
    assert np.array_equal(sample_ct.array, np.maximum(sitk.GetArrayViewFromImage(volume), -1024))
    expected = volume.TransformIndexToPhysicalPoint((500, 400, 100))
    assert LPS[:3, :3] @ sample_ct.to_ras((500, 400, 100)) == pytest.approx(expected, abs=1e-3)


def test_real_series_matches_itk(shared_data):
    directory = shared_data / "ct" / "CRLM-CT-1004"
    image, volume = read_ct(directory), sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))
    assert np.array_equal(image.array, sitk.GetArrayViewFromImage(volume))
    assert LPS[:3, :3] @ image.to_ras((9, 8, 40)) == pytest.approx(volume.TransformIndexToPhysicalPoint((9, 8, 40)))


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32, np.float64])
def test_volume_formats_and_dtypes_are_read_from_a_non_ascii_path(ct, tmp_path, suffix, dtype):
    path = save_volume(tmp_path / "Zoë's scans é" / f"a scan{suffix}", ct.with_array(ct.array.astype(dtype)))
    assert_same_in_space(read_ct(path), ct)


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("flips", [(), (0, 1), (2,), (0, 2), (1,)], ids=["supine", "prone", "down", "feet", "mirror"])
def test_axis_order_and_direction_are_preserved(ct, tmp_path, order, flips):
    reordered = reorder_axes(ct, order, flips)
    path = save_volume(tmp_path / "ct.nii", reordered)
    assert np.array_equal(read_ct(path).array, reordered.array)
    assert_same_in_space(read_ct(path), ct)


@pytest.mark.parametrize(
    ("order", "flips"),
    [((0, 1, 2), (0, 1)), ((0, 1, 2), (0, 2)), ((1, 0, 2), ()), ((0, 2, 1), (1,))],
    ids=["prone", "feet first", "decubitus", "coronal"],
)
def test_patient_positions_are_read(ct, tmp_path, order, flips):
    assert_same_in_space(read_ct(save_datasets(tmp_path, create_ct_slices(reorder_axes(ct, order, flips)))), ct)


def test_big_endian_nifti_2_in_meters_is_scaled(ct, tmp_path):
    header = bytearray(544)
    struct.pack_into(">i8shh8q", header, 0, 540, b"n+2\0\r\n\x1a\n", 512, 16, 3, *ct.array.shape[::-1], 1, 1, 1, 1)
    struct.pack_into(">q2d", header, 168, 544, 0.5, -1024)
    struct.pack_into(">2i", header, 344, 0, 1)
    struct.pack_into(">12d", header, 400, *ct.ijk_to_ras[:3].ravel() / 1000)
    struct.pack_into(">i", header, 500, 1)
    (tmp_path / "ct.nii.gz").write_bytes(gzip.compress(header + ((ct.array + 1024) * 2).astype(">u2").tobytes()))
    assert_same_in_space(read_ct(tmp_path / "ct.nii.gz"), ct)


@pytest.mark.parametrize(
    "storage",
    [
        {"intercept": 0, "dtype": np.int16, "RescaleSlope": None, "RescaleIntercept": None},
        {"intercept": -1024, "BitsStored": 12},
        {"intercept": -8192, "slope": 0.25},
        {"intercept": 3071, "slope": -1},
    ],
    ids=str,
)
def test_rescale_is_applied(ct, tmp_path, storage):
    assert_same_in_space(read_ct(save_datasets(tmp_path, create_ct_slices(ct, **storage))), ct)


@pytest.mark.parametrize(
    ("padding", "is_declared"), [(-2000, True), (-32768, False), (32767, False), (2500, True), (40, True)]
)
def test_padding_becomes_air_but_tissue_of_the_same_value_does_not(ct, tmp_path, padding, is_declared):
    expected = np.pad(ct.array, ((0, 0), (2, 2), (2, 2)), constant_values=-1000)
    padded, expected = (np.pad(expected, ((0, 0), (3, 3), (3, 3)), constant_values=v) for v in (padding, -1024))
    slices = create_ct_slices(ct.with_array(padded), intercept=0, dtype=np.int16)
    for dataset in slices * is_declared:
        dataset.add_new("PixelPaddingValue", "US", padding % 2**16)  # with the wrong sign, as many scanners write it
    assert (ct.array == 40).any()
    assert np.array_equal(read_ct(save_datasets(tmp_path, slices)).array, expected)


def test_nan_outside_the_field_of_view_becomes_air(ct, tmp_path):
    array = ct.array.astype(np.float32)
    array[:, :4] = np.nan
    assert (read_ct(save_volume(tmp_path / "ct.nrrd", ct.with_array(array))).array[:, :4] == -1024).all()


@pytest.mark.parametrize(
    "tool",
    [
        ("dcmconv", "+ti"),
        ("dcmconv", "+tb"),
        ("dcmconv", "+td"),
        ("dcmconv", "+ti", "-F"),
        ("dcmconv", "+te", "-F"),
        ("dcmcrle",),
        ("dcmcjpeg", "+e1"),
        ("dcmcjpeg", "+el", "+fs", "1"),
        ("dcmcjpls",),
    ],
    ids=" ".join,
)
def test_lossless_transfer_syntaxes_are_decoded(ct, tmp_path, tool):
    two_slices = ct.crop(np.s_[:2, :, :])
    for file in list(save_datasets(tmp_path, create_ct_slices(two_slices, intercept=0, dtype=np.int16)).iterdir()):
        run_tool(*tool, file, file)
    assert_same_in_space(read_ct(tmp_path), two_slices)


def test_lossy_12_bit_jpeg_is_decoded(ct, tmp_path):
    two_slices = ct.crop(np.s_[:2, :, :])
    for file in list(save_datasets(tmp_path, create_ct_slices(two_slices, BitsStored=12)).iterdir()):
        run_tool("dcmcjpeg", "+ee", "+q", "100", file, file)
    assert np.abs(read_ct(tmp_path).array - two_slices.array).mean() < 2


def test_jpeg_2000_is_decoded(ct, tmp_path):
    slices = create_ct_slices(ct)
    for dataset in slices:
        PIL.Image.fromarray(dataset.pixel_array).save(stream := io.BytesIO(), "JPEG2000", no_jp2=True)
        dataset.add_new("PixelData", "OB", encapsulate([stream.getvalue()]))
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    assert_same_in_space(read_ct(save_datasets(tmp_path, slices)), ct)


def test_shuffled_extensionless_files_are_read_among_unrelated_files(ct, tmp_path):
    slices = create_ct_slices(ct)
    for dataset, number in zip(slices, np.random.default_rng(0).permutation(len(slices)), strict=True):
        dataset.InstanceNumber = int(number)
        save_dataset(tmp_path / f"IM{number}", dataset)
    save_dataset(tmp_path / "IM0 - Copy", slices[3])
    save_dataset(
        tmp_path / "scout", create_ct_slices(ct, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesNumber=1)[0]
    )
    save_dataset(
        tmp_path / "dose", create_dataset(uid.SecondaryCaptureImageStorage, np.eye(8, dtype=np.uint8), Modality="CT")
    )
    contours = create_dataset(uid.RTStructureSetStorage, np.eye(2, dtype=np.uint8), Modality="RTSTRUCT")
    del contours[0x00280000:]
    save_dataset(tmp_path / "RS.dcm", contours)
    for name, content in {"notes.txt": b"hello" * 99, "._IM1": b"\0\5\x16\7", "Thumbs.db": b"", "a.nii": b"x"}.items():
        (tmp_path / name).write_bytes(content)
    image = read_ct(tmp_path)
    assert_same_in_space(image, ct)
    assert image.source.notes == ()


def test_enhanced_multi_frame_is_read(ct, tmp_path):
    assert_same_in_space(read_ct(save_dataset(tmp_path / "ct.dcm", create_enhanced_ct(ct))), ct)
    assert_same_in_space(read_ct(tmp_path), ct)


def test_one_slice_selects_its_series(ct, tmp_path):
    assert_same_in_space(read_ct(save_datasets(tmp_path, create_ct_slices(ct)) / "0005.dcm"), ct)


def test_nih_header_without_thickness_or_series_number_is_read(shared_data, tmp_path):
    dataset = pydicom.dcmread(shared_data / "nih" / "ABD_LYMPH_001_instance416.dcm")
    for step in range(3):
        dataset.ImagePositionPatient[2] = -317.6 + step
        dataset.SOPInstanceUID += "1"
        dataset.save_as(tmp_path / f"{step}.dcm")
    image = read_ct(tmp_path)
    assert image.to_ras((309, 268, 3)) == pytest.approx((-35.6465, -127.977, -314.6), abs=1e-3)  # NIH's own mark
    assert image.array[0, 264:273, 305:314].mean() == pytest.approx(55, abs=15)
    assert image.source.slice_mm == pytest.approx(1)
