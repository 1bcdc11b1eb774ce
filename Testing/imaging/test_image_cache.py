"""Checksums, and the cache that they invalidate."""

import numpy as np
import pytest

from lesioncad import Image
from lesioncad.imaging.image_cache import cache_per_image, compute_checksum, compute_sampled_checksum


@pytest.fixture
def array():
    return np.random.default_rng(0).integers(-1000, 1000, (50, 70, 61), np.int16)


def test_checksum_changes_with_any_single_voxel(array):
    checksums = {compute_checksum(array)}
    for index in [0, array.size - 1, *np.random.default_rng(1).choice(array.size, 200, replace=False)]:
        array.flat[index] += 1
        checksums.add(compute_checksum(array))
    assert len(checksums) == 203


@pytest.mark.parametrize("axis", range(3))
def test_checksum_changes_with_a_flip(array, axis):
    assert compute_checksum(np.flip(array, axis)) != compute_checksum(array)


def test_checksum_is_independent_of_memory_layout(array):
    assert compute_checksum(np.asfortranarray(array)) == compute_checksum(array)


def test_stored_checksums_are_stable():
    array = np.arange(30 * 50 * 50, dtype=np.int32).reshape(30, 50, 50)
    assert (compute_sampled_checksum(array), compute_checksum(array)) == (
        "(30, 50, 50) 1088294145",
        "(30, 50, 50) crc32:ce5d4498",
    )


def test_result_is_cached_until_a_voxel_changes(array):
    image, get_copy = Image(array, np.eye(4)), cache_per_image(lambda image: image.array.copy())
    assert get_copy(image) is get_copy(image)
    array[1, 1, 1] += 1
    np.testing.assert_array_equal(get_copy(image), array)
