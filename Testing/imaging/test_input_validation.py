"""Invalid input raises the InputError subclass for its cause."""

import struct
import tracemalloc
import zlib

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from pydicom import uid

from lesioncad import InputError, read_ct, read_mammogram
from lesioncad.errors import CorruptFileError, InvalidArgumentError, LimitExceededError, UnsupportedInputError
from lesioncad.imaging.volume_conversion import convert_ct_volume
from Testing.imaging.writers import (
    create_ct_slices,
    create_enhanced_ct,
    create_mammogram_dataset,
    run_tool,
    save_dataset,
    save_datasets,
    save_volume,
)


def apply_8_bit_window(ct):
    return ct.with_array(np.interp(ct.array, (-160, 240), (0, 255)).astype(np.uint8))


def truncate_file(path, fraction):
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    return path


@pytest.mark.parametrize(("modality", "name"), [("MR", "MR"), ("PT", "PET"), ("MG", "mammography")])
def test_other_modalities_are_rejected_as_ct(ct, tmp_path, modality, name):
    save_datasets(tmp_path, create_ct_slices(ct, Modality=modality))
    with pytest.raises(UnsupportedInputError, match=name):
        read_ct(tmp_path)
    with pytest.raises(UnsupportedInputError, match=name):
        convert_ct_volume(ct.array, ct.ijk_to_ras, tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda ct: apply_8_bit_window(ct).array, "8-bit"),
        (lambda ct: apply_8_bit_window(ct).array.astype(np.float32), "8-bit"),
        (lambda ct: ct.array + 1024, "not a CT's Hounsfield units"),
        (lambda ct: (ct.array - ct.array.mean()) / ct.array.std(), "not a CT's Hounsfield units"),
        (lambda ct: np.pad(ct.array + 1024, 3, constant_values=-2000), "Only the padding is negative"),
        (lambda ct: np.full_like(ct.array, -1000), "blank"),
        (lambda ct: ct.array[:1], "single slice"),
    ],
)
def test_volume_without_hounsfield_units_is_rejected(ct, tmp_path, change, cause):
    with pytest.raises(UnsupportedInputError, match=cause):
        read_ct(save_volume(tmp_path / "ct.nii", ct.with_array(change(ct))))
    with pytest.raises(UnsupportedInputError, match=cause):
        convert_ct_volume(change(ct), ct.ijk_to_ras)


@pytest.mark.parametrize(
    ("slices", "cause"),
    [
        (lambda ct: create_ct_slices(apply_8_bit_window(ct), intercept=0, dtype=np.uint8), "8-bit"),
        (lambda ct: create_ct_slices(ct, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), "scouts"),
        (lambda ct: create_ct_slices(ct, PixelSpacing=None), "pixel spacing"),
        (lambda ct: create_ct_slices(ct, ImageOrientationPatient=[0] * 6), "orientation"),
        (lambda ct: create_ct_slices(ct, RescaleType="100ug/cm3"), "map of iodine"),
        (
            lambda ct: create_ct_slices(ct)[1:] + create_ct_slices(ct, RescaleIntercept=None)[:1],
            "0023.dcm lacks the rescale",
        ),
        (
            lambda ct: create_ct_slices(ct)[1:] + create_ct_slices(ct, ImagePositionPatient=None)[:1],
            "0023.dcm lacks a valid",
        ),
        (lambda ct: create_ct_slices(ct)[:1], "only one CT slice"),
        (lambda ct: [], "no DICOM CT slices"),
    ],
)
def test_unmeasurable_dicom_is_rejected(ct, tmp_path, slices, cause):
    with pytest.raises(InputError, match=cause):
        read_ct(save_datasets(tmp_path, slices(ct)))


@pytest.mark.parametrize("suffix", [".nii", ".nrrd"])
def test_multi_phase_volume_is_rejected(ct, tmp_path, suffix):
    sitk.WriteImage(sitk.JoinSeries([sitk.GetImageFromArray(ct.array)] * 2), tmp_path / f"ct{suffix}")
    with pytest.raises(UnsupportedInputError, match="2 values"):
        read_ct(tmp_path / f"ct{suffix}")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("fraction", [0, 0.0002, 0.9])
def test_truncated_volume_is_rejected(ct, tmp_path, suffix, fraction):
    with pytest.raises(CorruptFileError):
        read_ct(truncate_file(save_volume(tmp_path / f"ct{suffix}", ct), fraction))


@pytest.mark.parametrize("tool", [("dcmconv",), ("dcmcjpeg",), ("dcmcrle",), ("dcmcjpls",)], ids=str)
def test_slice_truncated_at_any_offset_is_rejected_by_name(ct, tmp_path, tool):
    path = save_datasets(tmp_path, create_ct_slices(ct)[:4]) / "0003.dcm"
    run_tool(*tool, path, path)
    original = path.read_bytes()
    for size in [*range(140, 1200, 53), len(original) // 2, len(original) - 30]:
        path.write_bytes(original[:size])
        with pytest.raises(CorruptFileError, match=r"0003\.dcm"):
            read_ct(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"), [("0000.dcm", bytes(9000)), ("3fa9-c0de.dcm", b"")], ids=["zeros", "empty"]
)
def test_empty_end_slice_is_rejected_by_name(ct, tmp_path, name, content):
    (save_datasets(tmp_path, create_ct_slices(ct)) / name).write_bytes(content)
    with pytest.raises(CorruptFileError, match=name):
        read_ct(tmp_path)


def test_reference_image_without_a_position_is_skipped(ct, tmp_path):
    reference_image = create_ct_slices(ct, ImagePositionPatient=None, ImageType=["DERIVED", "SECONDARY"])[:1]
    assert np.array_equal(read_ct(save_datasets(tmp_path, create_ct_slices(ct) + reference_image)).array, ct.array)


@pytest.mark.parametrize("reader", [read_ct, read_mammogram])
def test_missing_empty_and_unsupported_files_are_rejected(tmp_path, reader):
    with pytest.raises(InvalidArgumentError):
        reader(tmp_path / "1.dcm")
    for content, cause in ((b"", "empty"), (b"%PDF-1.7" * 50, "not a")):
        (tmp_path / "1.dcm").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            reader(tmp_path / "1.dcm")


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (
            lambda film: create_mammogram_dataset(np.stack([film] * 3), uid.BreastTomosynthesisImageStorage),
            "tomosynthesis",
        ),
        (lambda film: create_mammogram_dataset(film, ImageType=["ORIGINAL", "PRIMARY", "TOMO_PROJ"]), "tomosynthesis"),
        (lambda film: create_mammogram_dataset(film, Modality="MR"), "MR, not a mammogram"),
        (lambda film: create_mammogram_dataset(film, Modality="CT"), "CT, not a mammogram"),
        (lambda film: create_mammogram_dataset(film, Modality="DX", BodyPartExamined="CHEST"), "another body part"),
        (lambda film: create_mammogram_dataset(film * 0), "blank"),
    ],
)
def test_other_dicom_is_rejected_as_mammogram(film, tmp_path, dataset, cause):
    with pytest.raises(UnsupportedInputError, match=cause):
        read_mammogram(save_dataset(tmp_path / "1.dcm", dataset(film)))


def test_synthesized_view_is_accepted(film, tmp_path):
    image_type = ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]
    dataset = create_mammogram_dataset(film, uid.BreastTomosynthesisImageStorage, ImageType=image_type)
    assert np.array_equal(read_mammogram(save_dataset(tmp_path / "1.dcm", dataset)).array[0], film)


def test_multi_slice_files_are_rejected_as_mammograms(ct, film, tmp_path):
    page = PIL.Image.fromarray(film)
    page.save(tmp_path / "1.tif", save_all=True, append_images=[page])
    for path in (tmp_path / "1.tif", save_volume(tmp_path / "ct.nii", ct)):
        with pytest.raises(UnsupportedInputError, match="tomosynthesis"):
            read_mammogram(path, 0.1)


@pytest.mark.parametrize("suffix", [".dcm", ".png", ".jpg", ".tif", ".pgm"])
def test_truncated_mammogram_is_rejected(film, tmp_path, suffix):
    path = tmp_path / f"1{suffix}"
    if suffix == ".dcm":
        save_dataset(path, create_mammogram_dataset(film))
    else:
        PIL.Image.fromarray((film >> 4).astype(np.uint8)).save(path)
    with pytest.raises(CorruptFileError):
        read_mammogram(truncate_file(path, 0.6), 0.4)


def write_huge_nifti(ct, film, directory):
    content = bytearray(save_volume(directory / "1.nii", ct).read_bytes())
    struct.pack_into("<3h", content, 42, 512, 512, 5001)
    (directory / "1.nii").write_bytes(content)
    return read_ct


def write_huge_nrrd(ct, film, directory):
    (directory / "1.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 4000 4000 4000\nendian: little\nencoding: raw\n\n"
    )
    return read_ct


def write_huge_multi_frame(ct, film, directory):
    dataset = create_enhanced_ct(ct)
    dataset.NumberOfFrames = 10**6
    save_dataset(directory / "1.dcm", dataset)
    return read_ct


def write_huge_series(ct, film, directory):
    save_datasets(directory, create_ct_slices(ct, Rows=60000, Columns=60000))
    return read_ct


def write_huge_mammogram(ct, film, directory):
    save_dataset(directory / "1.dcm", create_mammogram_dataset(film, Rows=13000, Columns=13000))
    return read_mammogram


def make_huge_png_writer(side):
    def write(ct, film, directory):
        PIL.Image.fromarray(film).save(directory / "1.png")
        content = bytearray((directory / "1.png").read_bytes())
        struct.pack_into(">2I", content, 16, side, side)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
        (directory / "1.png").write_bytes(content)
        return read_mammogram

    return write


@pytest.mark.parametrize(
    "write",
    [
        write_huge_nifti,
        write_huge_nrrd,
        write_huge_multi_frame,
        write_huge_series,
        write_huge_mammogram,
        make_huge_png_writer(13000),
        make_huge_png_writer(90000),
    ],
)
def test_oversized_image_is_rejected_before_allocation(ct, film, tmp_path, write):
    reader = write(ct, film, tmp_path)
    tracemalloc.start()
    try:
        with pytest.raises(LimitExceededError):
            reader(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_ct_of_3000_slices_is_accepted(ct, tmp_path):
    tall = ct.with_array(np.tile(ct.array[:, ::8, ::8], (125, 1, 1)))
    assert len(read_ct(save_volume(tmp_path / "ct.nii", tall)).array) == 3000


def test_mammogram_of_100_megapixels_is_accepted(tmp_path):
    pixels = np.zeros((10000, 10000), np.uint8)
    pixels[:99, :99] = 200
    PIL.Image.fromarray(pixels).save(tmp_path / "1.tif", compression="packbits")
    assert read_mammogram(tmp_path / "1.tif", 0.025).array.size == 10**8
