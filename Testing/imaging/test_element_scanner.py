"""The fast paths of the DICOM CT reader, against pydicom and plain arithmetic."""

from dataclasses import asdict

import numpy as np
import pydicom
import pytest
from pydicom import uid

from lesioncad import read_ct
from lesioncad.imaging.dicom import slices
from lesioncad.imaging.dicom.element_scanner import scan_header
from lesioncad.imaging.hounsfield import to_hounsfield
from Testing.imaging.writers import assert_same_in_space, create_ct_slices, create_sequence_item, save_datasets

POSITION_TAG = 0x00200032


@pytest.fixture(
    params=[uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.JPEGLSLossless],
    ids=lambda syntax: syntax.keyword,
)
def syntax(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["defined length", "undefined length"])
def files(request, ct, tmp_path, syntax):
    """A series with nested sequences that repeat top-level tags, and with attributes that change after 10 slices."""
    datasets = create_ct_slices(ct)[:10] + create_ct_slices(ct, intercept=-2000, AcquisitionNumber=2)[10:]
    for dataset in datasets:
        inner_item = create_sequence_item(ImagePositionPatient=[9, 9, 9])
        outer_item = create_sequence_item(RescaleIntercept=5, ReferencedImageSequence=[inner_item])
        dataset.RequestAttributesSequence = dataset.ContrastBolusAgentSequence = [outer_item]
        outer_item.is_undefined_length_sequence_item = inner_item.is_undefined_length_sequence_item = request.param
        for element in dataset.iterall():
            element.is_undefined_length = request.param and element.VR == "SQ"
        if syntax.is_compressed:
            dataset.compress(syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
    return sorted(save_datasets(tmp_path, datasets).iterdir())


def test_scan_finds_the_same_raw_values_as_pydicom(files):
    dataset, raw_header = pydicom.dcmread(files[3]), scan_header(files[3], {POSITION_TAG})
    assert raw_header.values[POSITION_TAG] == dataset.get_item(POSITION_TAG).value
    assert files[3].read_bytes()[raw_header.pixel_offset :].startswith(dataset.PixelData)


def test_slices_from_a_template_equal_parsed_slices(files, monkeypatch):
    scanned = slices.read_slice_headers(files).slices
    monkeypatch.setattr(slices, "scan_header", lambda *_: None)
    assert sum(dicom_slice.pixel_location is not None for dicom_slice in scanned) == len(files) - 2
    for actual, expected in zip(scanned, slices.read_slice_headers(files).slices, strict=True):
        np.testing.assert_equal(asdict(actual) | {"pixel_location": None}, asdict(expected))


def test_pixels_are_read_from_the_scanned_location(ct, files):
    assert_same_in_space(read_ct(files), ct)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
@pytest.mark.parametrize("intercept", [-8192, -1024, -1000, 0, 1024])
def test_integer_rescale_is_exact_for_every_stored_value(dtype, intercept):
    stored = np.arange(2**16).astype(dtype).reshape(256, 256)
    expected = np.clip(stored.astype(int) + intercept, -1024, 32767)
    np.testing.assert_array_equal(to_hounsfield(stored, 1, intercept), expected)
