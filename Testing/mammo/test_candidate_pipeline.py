"""The detector of format 4 calcification models."""

import numpy as np
import pytest
from scipy import ndimage as ndi

from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.calcifications.candidate_pipeline.candidates import find_candidates
from lesioncad.mammo.calcifications.candidate_pipeline.contrast import CELL_SIZE, ContrastParameters, measure_contrast
from Testing.mammo.breast_phantom import create_breast_phantom

PARAMETERS = ContrastParameters(0.1, 2.5, (0.11, 0.28), (3, 8))


@pytest.fixture(scope="module")
def normal():
    return create_breast_phantom(0.1)


def test_contrast_and_candidates_equal_scipys_filters(normal):
    contrast = measure_contrast(normal, find_breast(normal), PARAMETERS)
    narrow, wide = (
        ndi.gaussian_filter(normal.array[0].astype(float), mm / PARAMETERS.pixel_mm, radius=radius)
        for mm, radius in zip(PARAMETERS.blurs_mm, PARAMETERS.blur_radii, strict=True)
    )
    np.testing.assert_allclose(contrast.detail[200:800, 30:400], (narrow - wide)[200:800, 30:400], atol=0.01)
    candidates = find_candidates(contrast, 2.5, 16)
    heights = contrast.detail / np.kron(contrast.noise, np.ones((CELL_SIZE, CELL_SIZE), np.float32))
    peaks = (contrast.detail == ndi.maximum_filter(contrast.detail, 5)) & (heights >= candidates.height.min())
    np.testing.assert_array_equal(candidates.pixels, np.argwhere(peaks))


def test_noise_is_equalised_by_brightness(normal):
    steep = normal.with_array((normal.array / 1000) ** 4)
    contrast = measure_contrast(steep, find_breast(normal), PARAMETERS)
    for row, column in [(7, 4), (40, 15)]:  # muscle, whose noise is now over twice that of the tissue
        block = contrast.detail[row * CELL_SIZE : (row + 3) * CELL_SIZE, column * CELL_SIZE : (column + 3) * CELL_SIZE]
        assert block.std() / contrast.noise[row + 1, column + 1] == pytest.approx(1, abs=0.2)
