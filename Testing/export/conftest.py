import pytest

from Testing.imaging.writers import (
    crop_mediastinum,
)


@pytest.fixture(scope="module")
def ct(sample_ct):
    return crop_mediastinum(sample_ct)
