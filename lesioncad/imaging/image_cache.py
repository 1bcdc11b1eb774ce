"""Checksums of voxel arrays, and a cache of results that are computed from an image."""

import zlib
from collections.abc import Callable
from functools import wraps
from weakref import WeakKeyDictionary

import numpy as np

from lesioncad.imaging.image import Image


def compute_checksum(array: np.ndarray) -> str:
    """Return a checksum of the shape and of every voxel of `array`, independent of its memory layout."""
    crc = 0
    for plane in array:
        crc = zlib.crc32(np.ascontiguousarray(plane).data, crc)
    return f"{array.shape} crc32:{crc:08x}"


def compute_sampled_checksum(array: np.ndarray) -> str:
    """Return the checksum of scene format 1, which covers at most 24 samples along each axis."""
    sample = array[tuple(slice(None, None, 1 + size // 24) for size in array.shape)]
    return f"{array.shape} {zlib.crc32(sample.tobytes())}"


def cache_per_image[Result](
    compute: Callable[[Image], Result], select_input: Callable[[Image], Image] = lambda image: image
) -> Callable[[Image], Result]:
    """Cache `compute(select_input(image))` for each Image, until a voxel or the matrix of that input changes.

    Every call reads all voxels of the input, so `select_input` should subsample a CT where `compute` allows it.
    """
    cache: WeakKeyDictionary[Image, tuple[object, Result]] = WeakKeyDictionary()

    @wraps(compute)
    def get_cached_result(image: Image) -> Result:
        selected = select_input(image)
        key = compute_checksum(selected.array), selected.ijk_to_ras.tobytes()
        if image not in cache or cache[image][0] != key:
            cache[image] = key, compute(selected)
        return cache[image][1]

    return get_cached_result
