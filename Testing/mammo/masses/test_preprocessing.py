import numpy as np
import pytest
from scipy import ndimage as ndi

from lesioncad import Image
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.masses.heatmap import MAP_STRIDE, Augmentation, MassDetector
from lesioncad.mammo.masses.preprocessing import Preprocessing, extract_patch, preprocess_mammogram
from lesioncad.mammo.masses.segmentation import MassSegmentation

PIXEL_MM = 0.4
PREPROCESSING = Preprocessing(PIXEL_MM, 8, (0.01, 0.5, 0.99), (0, 2, 4.4), 7)
SPOT_MM = (21.3, 47.9)


def breast_with_spot(column_mm, row_mm, mirrored=False):
    y, x = np.meshgrid(np.arange(0, 110, row_mm), np.arange(0, 70, column_mm), indexing="ij")
    intensity = (1000 + 4 * x + 3000 * np.exp(-((x - SPOT_MM[0]) ** 2 + (y - SPOT_MM[1]) ** 2) / 2)) * (
        np.hypot(x, y - 55) < 52
    )
    spot = np.array([-(x.max() - SPOT_MM[0] if mirrored else SPOT_MM[0]), -SPOT_MM[1], 0])
    return Image(
        intensity[None, :, :: -1 if mirrored else 1].astype(np.uint16), np.diag([-column_mm, -row_mm, 1, 1])
    ), spot


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("pixel_mm", [(0.07, 0.07), (0.13, 0.31), (0.5, 0.5)])
def test_a_spot_keeps_its_position(pixel_mm, mirrored):
    image, spot = breast_with_spot(*pixel_mm, mirrored)
    grid = preprocess_mammogram(image, find_breast(image), PREPROCESSING)
    assert grid.spacing[:2] == pytest.approx(PIXEL_MM)
    assert grid.to_ras(ndi.center_of_mass(np.maximum(grid.array - 5, 0))[::-1]) == pytest.approx(spot, abs=0.1)


@pytest.mark.parametrize("step", [0.6, 1, 3])
def test_a_patch_of_a_ramp_has_the_ramps_values(step):
    rows, columns = np.indices((200, 200))
    axes, center = step * np.eye(2), np.array([90.3, 101.7])
    offsets = np.arange(16) - 7.5
    points = center + np.stack(np.meshgrid(offsets, offsets), -1) @ axes.T
    assert extract_patch(columns + 2.0 * rows, center, step, 16) == pytest.approx(points @ (1, 2), abs=1e-3)


def test_a_patch_beyond_the_image_is_air():
    assert not extract_patch(np.ones((20, 20)), np.array([100.0, -90.0]), 1, 16).any()


AUGMENTATIONS = pytest.mark.parametrize(
    "view", [(1, 0, 1, 1, 0), (1.3, 1, 1, 1, 0), (3, 0, -1, -1, 0), (0.8, 1, 1, -1, 0)]
)


def block_means(intensity):
    return [intensity.reshape(1, 1, intensity.shape[2] // 8, 8, -1, 8).mean((3, 5))]


@AUGMENTATIONS
def test_a_window_has_the_same_logits_as_the_whole_image(view):
    pixels = np.random.default_rng(0).random((603, 450), np.float32)
    detector = MassDetector(block_means, ["center"], 8, 32, [Augmentation(*view)], 12, 3)
    expected, actual = (
        detector.predict_maps(pixels, ["center"], window)["center"][0]
        for window in (None, np.array([[210, -30], [430, 190]]))
    )
    assert actual[72:88, :28] == pytest.approx(expected[72:88, :28])
    assert actual[-1, -1] < -10


@AUGMENTATIONS
def test_every_augmentation_maps_logits_back_to_their_position(view):
    rows, columns = np.indices((203, 150), np.float32)
    detector = MassDetector(block_means, ["center"], 8, 32, [Augmentation(*view)], 12, 3)
    (logits,) = detector.predict_maps(np.exp(-((rows - 121) ** 2 + (columns - 66) ** 2) / 400), ["center"])["center"]
    assert MAP_STRIDE * np.array(ndi.center_of_mass(logits)) == pytest.approx((121, 66), abs=0.2)


def test_a_mask_is_resampled_to_the_mammograms_grid_with_its_position_and_area():
    image, _ = breast_with_spot(0.1, 0.25)
    grid = preprocess_mammogram(image, find_breast(image), PREPROCESSING)
    outline = MassSegmentation(
        (10 - np.hypot(*(np.indices((40, 40)) - 19.5))).astype(np.float32), np.array([20.2, 60.7]), 1.5
    )
    mask = outline.to_mask(image, grid)
    assert mask.array.sum() * 0.1 * 0.25 == pytest.approx(np.pi * (15 * PIXEL_MM) ** 2, rel=0.02)
    center = mask.to_ras(ndi.center_of_mass(mask.array)[::-1])
    assert center == pytest.approx(grid.to_ras((*outline.center, 0)), abs=0.05)
