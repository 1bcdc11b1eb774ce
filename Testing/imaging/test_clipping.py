"""A CT that was clipped to a window is recognized after resampling and padding."""

import numpy as np
import pytest
from scipy import ndimage as ndi

from lesioncad.imaging.hounsfield import ClippedIntensityError, _find_clipping_level, check_unclipped

OPERATIONS = {
    "unchanged": lambda array: array,
    "cubic": lambda array: ndi.zoom(array, 0.7, order=3),
    "linear": lambda array: ndi.zoom(array, 1.2, order=1),
    "padded with air": lambda array: np.pad(array, 20, constant_values=-1024),
    "cubic, padded with 0": lambda array: np.pad(ndi.zoom(array, 0.7, order=3), 20),
    "rotated": lambda array: ndi.rotate(array, 20, (1, 2), cval=-1000),
}


@pytest.fixture(scope="module")
def chest(sample_ct):
    return sample_ct.array[60:84, ::3, ::3].astype(np.float32)


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
@pytest.mark.parametrize("window", [(-160, 240), (-500, 500), (0, 400)], ids=str)
def test_clipped_ct_is_rejected(chest, window, operation):
    with pytest.raises(ClippedIntensityError, match=f"at {window[0]} HU"):
        check_unclipped(np.rint(operation(chest.clip(*window))).astype(np.int16))


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
@pytest.mark.parametrize("window", [(-1024, 3071), (-1000, 400)], ids=str)
def test_ct_with_air_is_accepted(chest, window, operation):
    assert _find_clipping_level(np.rint(operation(chest.clip(*window))).astype(np.int16)) is None
