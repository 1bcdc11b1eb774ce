import numpy as np
import pytest

from Testing.imaging.writers import crop_mediastinum


@pytest.fixture(scope="session")
def ct(sample_ct):
    return crop_mediastinum(sample_ct)


@pytest.fixture(scope="session")
def film(sample_mammogram):
    """The sample mammogram's pixels at 0.4 mm and 12 bits."""
    return np.ascontiguousarray(sample_mammogram.array[0, ::8, ::8] >> 4)
