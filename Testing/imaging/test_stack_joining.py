"""One anatomical range is read whole, whatever its acquisitions' numbers, overlap and fields of view."""

import numpy as np
import pytest

from lesioncad import Image, read_ct
from lesioncad.errors import AmbiguousInputError
from lesioncad.imaging.volume_conversion import convert_ct_volume
from Testing.imaging.writers import assert_same_in_space, create_ct_slices, save_datasets


def save_acquisitions(directory, images, numbers=None, **last_attributes):
    """Save `images` as one series with consecutive instance numbers."""
    slices = []
    for image, number in zip(images, numbers or range(1, len(images) + 1), strict=True):
        slices += create_ct_slices(image, AcquisitionNumber=number, **(last_attributes if image is images[-1] else {}))
    for index, dataset in enumerate(slices):
        dataset.InstanceNumber = index + 1
    return save_datasets(directory, slices)


def crop_slices(ct, start, stop):
    return ct.crop(np.s_[start:stop, :, :])


def halve_resolution(ct):
    return Image(ct.array[:, ::2, ::2], ct.ijk_to_ras * (2, 2, 1, 1))


@pytest.mark.parametrize("numbers", [(1, 2), (2, 1), (1, 1), (None, None)], ids=str)
@pytest.mark.parametrize("overlap_count", [1, 4])
def test_overlapping_acquisitions_are_joined(ct, tmp_path, numbers, overlap_count):
    second = crop_slices(ct, 14 - overlap_count, 24)
    second = second.with_array(second.array.copy())
    second.array[:overlap_count, 0, 0] += 1  # a second exposure, not a copy
    first = crop_slices(ct, 0, 14)
    image = read_ct(save_acquisitions(tmp_path, [first, second], numbers))
    np.testing.assert_array_equal(image.array[:, 1:], ct.array[:, 1:])
    np.testing.assert_allclose(image.ijk_to_ras, ct.ijk_to_ras, atol=1e-3)


def test_acquisitions_that_are_numbered_out_of_order_are_joined(ct, tmp_path):
    images = [crop_slices(ct, start, start + 7) for start in (0, 12, 18, 6)]
    assert_same_in_space(read_ct(save_acquisitions(tmp_path, images)), ct)


@pytest.mark.parametrize("block_size", [1, 8])
def test_alternating_acquisition_numbers_are_joined(ct, tmp_path, block_size):
    slices = create_ct_slices(ct)
    for index, dataset in enumerate(slices):
        dataset.AcquisitionNumber = index // block_size % 2
    assert_same_in_space(read_ct(save_datasets(tmp_path, slices)), ct)


def test_acquisitions_with_different_kernels_are_joined(ct, tmp_path):
    images = [crop_slices(ct, 0, 14), crop_slices(ct, 14, 24)]
    assert_same_in_space(read_ct(save_acquisitions(tmp_path, images, ConvolutionKernel="B40f")), ct)


class TestSharedBoundarySlice:
    @pytest.fixture
    def directory(self, ct, tmp_path):
        return save_acquisitions(tmp_path, [crop_slices(ct, 0, 14), crop_slices(ct, 13, 24)])

    def test_any_file_selects_the_joined_stack(self, ct, directory):
        assert_same_in_space(read_ct(directory / "0014.dcm"), ct)

    def test_one_acquisition_can_be_selected(self, ct, directory):
        assert_same_in_space(read_ct(directory, series="2.2"), crop_slices(ct, 13, 24))

    def test_volume_that_slicer_stacked_is_corrected(self, ct, directory):
        stacked = np.insert(ct.array, 13, ct.array[13], axis=0)
        assert_same_in_space(convert_ct_volume(stacked, ct.ijk_to_ras, sorted(directory.iterdir())), ct)


class TestChangingFieldOfView:
    @pytest.fixture
    def directory(self, ct, tmp_path):
        return save_acquisitions(tmp_path, [halve_resolution(crop_slices(ct, 0, 14)), ct.crop(np.s_[14:, 10:, 20:60])])

    def test_each_pixel_keeps_its_position(self, ct, directory):
        image = read_ct(directory)
        np.testing.assert_allclose(image.ijk_to_ras, ct.ijk_to_ras, atol=1e-3)
        np.testing.assert_allclose(image.array[:14, ::2, ::2], ct.array[:14, ::2, ::2], atol=1)
        np.testing.assert_allclose(image.array[14:, 10:, 20:60], ct.array[14:, 10:, 20:60], atol=1)

    def test_resampled_volume_is_not_resampled_again(self, directory):
        image = read_ct(directory)
        assert_same_in_space(convert_ct_volume(image.array, image.ijk_to_ras, sorted(directory.iterdir())), image)


def test_widest_of_two_reconstructions_is_selected(ct, tmp_path):
    assert_same_in_space(read_ct(save_acquisitions(tmp_path, [ct, ct.crop(np.s_[:, 10:70, 10:80])])), ct)


class TestGap:
    @pytest.fixture
    def directory(self, ct, tmp_path):
        return save_acquisitions(tmp_path, [crop_slices(ct, 0, 12), crop_slices(ct, 18, 24)])

    def test_series_is_rejected(self, directory):
        with pytest.raises(AmbiguousInputError, match=r"gap of 17\.5 mm"):
            read_ct(directory)

    def test_one_part_can_be_selected(self, ct, directory):
        assert_same_in_space(read_ct(directory, series="2.1"), crop_slices(ct, 0, 12))
