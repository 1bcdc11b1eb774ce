import numpy as np
import pytest
from scipy import ndimage as ndi

from lesioncad import Image
from lesioncad.nodes import resampling
from lesioncad.nodes.preprocessing import sample_slabs


def create_noise(seed, shape):
    return np.random.default_rng(seed).normal(0, 100, shape).astype(np.float32)


@pytest.mark.parametrize(
    "step_mask", [1, np.array([[1, 0, 0], [0, 1, 1], [0, 1, 1]])], ids=["oblique", "parallel rows"]
)
@pytest.mark.parametrize("seed", range(6))
def test_resampling_agrees_with_scipy_on_any_grid(seed, step_mask):
    rng = np.random.default_rng(seed)
    shape = np.roll((1 + 3 * (seed // 3), 11, 12), seed)  # each axis is once a single voxel thick
    source = Image(create_noise(seed, shape).astype(np.int16), np.diag([*rng.uniform(0.5, 3, 3), 1]))
    matrix = resampling.create_grid_matrix(rng.uniform(0, 10, 3), (5, 6, 7), step_mask * rng.normal(0, 2, (3, 3)))
    indices = np.argwhere(np.ones((5, 6, 7)))[:, ::-1]
    grid = Image(np.zeros((5, 6, 7)), matrix)
    samples = [
        ndi.map_coordinates(
            source.array, source.to_ijk(grid.to_ras(indices + offset)).T[::-1], float, 1, mode="nearest"
        )
        for offset in resampling.VOXEL_OFFSETS
    ]
    actual = resampling.resample_to_grid(source, matrix, (5, 6, 7), resampling.VOXEL_OFFSETS)
    assert actual.ravel() == pytest.approx(np.mean(samples, 0), abs=0.01)


@pytest.mark.parametrize("values", [np.array([np.nan, -3024, 40.4, np.inf]), np.array([-32768, -3024, 40, 70000])])
def test_padding_and_missing_values_become_air(values):
    assert resampling.convert_to_int16(Image(values[None, None], np.eye(4))).array.ravel().tolist() == [
        -1000,
        -1000,
        40,
        1500,
    ]


@pytest.mark.parametrize("axis", range(3))
def test_slabs_are_axial_coronal_and_sagittal_and_centered(axis):
    ramp = Image(np.indices((80, 80, 80), np.float32)[2 - axis] - 40, np.eye(4))
    slabs = sample_slabs(ramp, np.full(3, 40.0), 1.25 * np.eye(3), (5, 48, 48), (0.72, 0.72, 2.88))
    assert slabs.mean((1, 2, 3)) == pytest.approx(0, abs=1e-4)
    steps_mm = [[np.diff(slab, axis=along).mean() for along in range(3)] for slab in slabs]
    expected = {0: ("column", "column", "slice"), 1: ("row", "slice", "column"), 2: ("slice", "row", "row")}[axis]
    steps = {"slice": (3.6, 0, 0), "row": (0, 0.9, 0), "column": (0, 0, 0.9)}
    np.testing.assert_allclose(steps_mm, [steps[name] for name in expected], atol=1e-4)
