"""A number that is present but unparsable is never treated as absent."""

import numpy as np
import pydicom
import pytest
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from lesioncad import read_ct, read_mammogram
from lesioncad.errors import CorruptFileError
from lesioncad.imaging.case_discovery import find_mammograms
from lesioncad.imaging.dicom.headers import InvalidNumberError
from lesioncad.imaging.mammogram import UnknownPixelSizeError
from lesioncad.imaging.volume_conversion import convert_mammogram_volume
from Testing.imaging.writers import create_ct_slices, create_mammogram_dataset, save_dataset, save_datasets, save_volume


def write_raw_value(path, keyword, value):
    """Replace an attribute of a saved file by the bytes `value`, which pydicom would not accept as a number."""
    dataset = pydicom.dcmread(path)
    value += b" " * (len(value) % 2)
    dataset[keyword] = RawDataElement(Tag(keyword), dictionary_VR(keyword), len(value), value, 0, False, True)
    dataset.save_as(path)
    return path


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("EstimatedRadiographicMagnificationFactor", b"1,8"),
        ("EstimatedRadiographicMagnificationFactor", b"18"),
        ("DistanceSourceToPatient", b"366,5"),
        ("PixelSpacing", b"0,2\\0,2"),
        ("PixelSpacing", b"0.2"),
        ("ImagerPixelSpacing", b"NaN\\NaN"),
    ],
)
class TestInvalidPixelSize:
    @pytest.fixture
    def path(self, film, tmp_path, keyword, value):
        return write_raw_value(save_dataset(tmp_path / "1.dcm", create_mammogram_dataset(film)), keyword, value)

    def test_reader_names_the_attribute(self, path, keyword):
        with pytest.raises(UnknownPixelSizeError, match=keyword):
            read_mammogram(find_mammograms(path.parent)[0].path)

    def test_spacing_from_slicer_is_not_trusted(self, path, film, keyword):
        with pytest.raises(UnknownPixelSizeError, match=keyword):
            convert_mammogram_volume(film[None], np.diag([0.4, 0.4, 1, 1]), [path])

    def test_given_size_is_used(self, path):
        assert read_mammogram(path, 0.1).spacing[:2] == pytest.approx(0.1)


@pytest.mark.parametrize("keyword", ["WindowCenter", "WindowWidth", "RescaleSlope"])
def test_invalid_sigmoid_window_is_rejected(film, tmp_path, keyword):
    dataset = create_mammogram_dataset(film, VOILUTFunction="SIGMOID", WindowCenter=2000, WindowWidth=3000)
    with pytest.raises(InvalidNumberError, match=keyword):
        read_mammogram(write_raw_value(save_dataset(tmp_path / "1.dcm", dataset), keyword, b"1,5"))


@pytest.mark.parametrize(
    "keyword", ["RescaleSlope", "RescaleIntercept", "SliceThickness", "ImagePositionPatient", "AcquisitionNumber"]
)
def test_invalid_number_in_the_last_ct_slice_is_rejected(ct, tmp_path, keyword):
    save_datasets(tmp_path, create_ct_slices(ct, ImageType=["DERIVED", "SECONDARY"]))
    write_raw_value(tmp_path / "0023.dcm", keyword, b"2,5")
    with pytest.raises(InvalidNumberError, match=f"0023.dcm.*{keyword}"):
        read_ct(tmp_path)


@pytest.mark.parametrize(
    ("keyword", "value"), [("SliceThickness", b""), ("SliceThickness", b"  "), ("SeriesNumber", b"x")]
)
def test_empty_value_or_invalid_label_is_accepted(ct, tmp_path, keyword, value):
    write_raw_value(save_datasets(tmp_path, create_ct_slices(ct)) / "0023.dcm", keyword, value)
    np.testing.assert_array_equal(read_ct(tmp_path).array, ct.array)


def test_decimal_comma_in_a_metaimage_header_is_rejected(ct, tmp_path):
    path = save_volume(tmp_path / "ct.mhd", ct)
    path.write_text(path.read_text().replace(" 2.5\n", " 2,5\n"))
    with pytest.raises(CorruptFileError, match="ElementSpacing"):
        read_ct(path)
