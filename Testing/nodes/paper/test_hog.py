from itertools import product

import numpy as np
import pytest

from lesioncad.nodes.paper.hog import compute_hog


def compute_reference_hog(view, cell_count):
    """Felzenszwalb et al. 2010, section 6, a pixel and a cell at a time."""
    side = len(view)
    histogram = np.zeros((cell_count, cell_count, 18))
    centers = (np.arange(cell_count) + 0.5) * side / cell_count - 0.5
    for row, column in product(range(1, side - 1), repeat=2):
        dx, dy = view[row, column + 1] - view[row, column - 1], view[row + 1, column] - view[row - 1, column]
        down, across = ((1 - np.abs(at - centers) * cell_count / side).clip(0) for at in (row, column))
        histogram[..., round(np.arctan2(dy, dx) / np.radians(20)) % 18] += np.hypot(dx, dy) * np.outer(down, across)
    unsigned = histogram[..., :9] + histogram[..., 9:]
    energy = np.pad((unsigned**2).sum(-1), 1, mode="edge")
    features = np.zeros((cell_count, cell_count, 31))
    for row, column in product(range(cell_count), repeat=2):
        blocks = [
            energy[row + r : row + r + 2, column + c : column + c + 2].sum() for r, c in product((0, 1), repeat=2)
        ]
        raw = np.append(histogram[row, column], unsigned[row, column])
        clipped = np.minimum(raw / np.sqrt(np.array(blocks) + 1e-4)[:, None], 0.2)
        features[row, column] = np.append(clipped.sum(0) / 2, clipped[:, :18].sum(1) / np.sqrt(18))
    return features


@pytest.mark.parametrize(("cell_count", "length"), [(3, 279), (5, 775), (9, 2511)])
def test_the_kernel_agrees_with_a_plain_implementation(cell_count, length):
    rng = np.random.default_rng(cell_count)
    views = rng.normal(0, 20, (2, 45, 45)).cumsum(1).astype(np.float32)
    descriptors = compute_hog(views, cell_count)
    assert descriptors[0].size == length
    for view, features in zip(views, descriptors, strict=True):
        assert features == pytest.approx(compute_reference_hog(view.astype(float), cell_count), abs=1e-4)


@pytest.mark.parametrize("direction", range(18))
def test_a_ramp_fills_one_signed_and_one_unsigned_direction(direction):
    rows, columns = np.indices((45, 45))
    angle = np.radians(20 * direction)
    cell = compute_hog((columns * np.cos(angle) + rows * np.sin(angle))[None])[0, 2, 2]
    assert np.flatnonzero(cell[:27]).tolist() == [direction, 18 + direction % 9]


def test_brightness_and_contrast_do_not_matter():
    views = np.random.default_rng(0).normal(0, 30, (3, 45, 45))
    assert compute_hog(4 * views + 128) == pytest.approx(compute_hog(views), abs=1e-3)


def test_a_flat_view_has_no_features():
    assert not compute_hog(np.full((1, 45, 45), 50)).any()
