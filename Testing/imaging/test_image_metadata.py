"""An Image's modality and study date."""

from datetime import date

import numpy as np
import pytest

from lesioncad import Image, read_ct, read_mammogram
from Testing.imaging.writers import create_ct_slices, create_mammogram_dataset, save_dataset, save_datasets


@pytest.mark.parametrize(("slice_count", "expected"), [(1, "MG"), (2, "CT")])
def test_modality_of_a_bare_array_follows_its_slice_count(slice_count, expected):
    assert Image(np.zeros((slice_count, 4, 4)), np.eye(4)).modality == expected


def test_single_slice_crop_of_a_ct_is_a_ct():
    assert Image(np.zeros((3, 4, 4)), np.eye(4)).crop(np.s_[:1, :, :]).modality == "CT"


def test_reoriented_sagittal_mammogram_is_a_mammogram():
    canonical = Image(np.zeros((1, 4, 4)), np.eye(4)[:, [1, 2, 0, 3]]).to_canonical()
    assert (len(canonical.array), canonical.modality) == (4, "MG")


def test_ct_has_its_study_date(ct, tmp_path):
    assert read_ct(save_datasets(tmp_path, create_ct_slices(ct))).study_date == date(2020, 3, 4)


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    ("value", "expected"),
    [("20200304", date(2020, 3, 4)), ("2020.03.04", date(2020, 3, 4)), ("00000000", None), (None, None)],
)
def test_mammogram_has_its_study_date(film, tmp_path, value, expected):
    assert (
        read_mammogram(save_dataset(tmp_path / "a.dcm", create_mammogram_dataset(film, StudyDate=value))).study_date
        == expected
    )
