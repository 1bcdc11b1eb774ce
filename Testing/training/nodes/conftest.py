"""A block of the sample CT with three labelled nodes."""

import numpy as np
import pytest

from Testing.imaging.writers import crop_mediastinum


@pytest.fixture(scope="module")
def ct(sample_ct):
    return crop_mediastinum(sample_ct)


@pytest.fixture(scope="module")
def labels(ct):
    """Nodes 1 and 2 touch, and node 3 lies apart."""
    array = np.zeros(ct.array.shape, np.uint8)
    array[3:8, 10:24, 10:30], array[3:7, 24:36, 12:28], array[15:20, 50:66, 60:80] = 1, 2, 3
    return ct.with_array(array)
