import numpy as np
import pytest
import torch
from scipy import ndimage as ndi

from lesioncad.training.mammo import sampling
from lesioncad.training.mammo.atlas import Atlas


@pytest.fixture
def images():
    rng = np.random.default_rng(0)
    return [rng.integers(1, 256, shape, np.uint8) for shape in [(9, 30), (25, 8), (14, 14), (5, 6)]]


def test_samples_equal_scipy_interpolation_with_zero_outside(images):
    points = np.random.default_rng(1).uniform(-6, 34, (len(images), 20, 20, 2)).astype(np.float32)
    samples = Atlas(images, "cpu").sample(torch.arange(len(images)), torch.from_numpy(points))
    for image, (actual,), coordinates in zip(images, samples, points, strict=True):
        expected = ndi.map_coordinates(image / 1, coordinates.transpose(2, 0, 1)[::-1], order=1, mode="grid-constant")
        np.testing.assert_allclose(actual, expected, atol=0.01)


def test_points_are_mirrored_one_pixel_from_the_border(images):
    points = torch.tensor([[[[-3.0, 4], [30, 9]]]])
    assert Atlas(images, "cpu").reflect_points(torch.tensor([0]), points).tolist() == [[[[5, 4], [26, 5]]]]


def test_transform_to_patch_inverts_create_grid():
    torch.manual_seed(0)
    centers, axes = 50 * torch.rand(3, 2), sampling.draw_axes(torch.tensor([0.5, 1, 3]))
    points = sampling.create_grid(centers, axes, 16, 8).flatten(1, 2)
    expected = np.tile([[-4, -4], [4, -4], [-4, 4], [4, 4]], (3, 1, 1))
    np.testing.assert_allclose(sampling.transform_to_patch(points, centers, axes), expected, atol=1e-3)


def test_indices_are_drawn_in_proportion_to_weights():
    torch.manual_seed(0)
    counts = sampling.draw_indices(torch.tensor([0.0, 1, 0, 3]), 4000).bincount()
    assert counts[[0, 2]].sum() == 0
    assert counts[1] / 4000 == pytest.approx(0.25, abs=0.03)
