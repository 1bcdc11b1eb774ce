import numpy as np
import pytest
from scipy import ndimage as ndi

from lesioncad import Image
from lesioncad.nodes.paper.candidates import group_voxels
from lesioncad.nodes.paper.filters import apply_box_filter, apply_gaussian_filter, compute_blobness
from lesioncad.nodes.paper.views import extract_views


def create_noise(seed, shape):
    return np.random.default_rng(seed).normal(0, 100, shape).astype(np.float32)


@pytest.mark.parametrize("shape", [(9, 14, 21), (1, 3, 2)])
def test_the_filters_agree_with_scipy(shape):
    volume = create_noise(0, shape)
    expected = ndi.gaussian_filter(volume, 1.6, mode="nearest", truncate=2.5)
    assert apply_gaussian_filter(volume, 1.6) == pytest.approx(expected, abs=1e-3)
    assert apply_box_filter(volume, 4) == pytest.approx(ndi.uniform_filter(volume, 9, mode="nearest"), abs=1e-3)


def test_blobness_agrees_with_the_hessians_eigenvalues():
    volume = ndi.gaussian_filter(create_noise(1, (14, 15, 16)), 1.5)
    hessian = np.array([np.gradient(derivative) for derivative in np.gradient(volume)])
    for axis in range(3):
        hessian[axis, axis] = ndi.correlate1d(volume, [1, -2, 1], axis)
    eigenvalues = np.linalg.eigvalsh(np.moveaxis(hessian, (0, 1), (-2, -1)))
    expected = np.where((eigenvalues < 0).all(-1), 1 / (1 / np.abs(eigenvalues)).sum(-1), 0)[1:-1, 1:-1, 1:-1]
    assert (expected > 0).sum() > 20
    assert compute_blobness(volume)[1:-1, 1:-1, 1:-1] == pytest.approx(expected, abs=1e-3)


def test_touching_nodes_become_separate_groups():
    indices = np.moveaxis(np.indices((15, 15, 24)), 0, -1)
    peaks = [height * np.exp(-((indices - (7, 7, i)) ** 2).sum(-1) / 8) for height, i in ((0.9, 8), (0.6, 15))]
    probability = np.maximum(*peaks).astype(np.float32)
    assert ndi.label(probability > 0.05)[1] == 1
    centroids, peak_values = group_voxels(probability, 0.05)
    assert centroids == pytest.approx(np.array([(7, 7, 8), (7, 7, 15)]), abs=0.1)
    assert peak_values == pytest.approx([0.9, 0.6])


def test_an_empty_probability_map_has_no_groups():
    centroids, peak_values = group_voxels(np.zeros((3, 4, 5), np.float32), 0.05)
    assert (centroids.shape, peak_values.shape) == ((0, 3), (0,))


def test_the_views_follow_the_radiological_display_convention():
    array = np.zeros((61, 61, 61), np.int16)
    ct = Image(array, np.eye(4))
    for hu, offset in {100: (10, 0, 0), 200: (0, 10, 0), 300: (0, 0, 10)}.items():  # right, anterior, superior
        array[ct.find_voxel_index(np.add(30, offset))] = hu
    views = extract_views(ct, np.full(3, 30.0))
    assert views.shape == (27, 45, 45)
    assert [(view[22, 12], view[12, 22]) for view in views[4::9]] == [(100, 200), (100, 300), (200, 300)]
