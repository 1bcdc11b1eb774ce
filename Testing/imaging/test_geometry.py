from itertools import permutations, product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lesioncad import Image, InputError
from lesioncad.imaging import masks


def create_random_image(seed):
    rng = np.random.default_rng(seed)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.5, 5, 3)
    matrix[:3, 3] = rng.uniform(-200, 200, 3)
    return Image(rng.permutation(210).reshape(5, 6, 7), matrix)


def test_positions_follow_the_matrix():
    image = Image(np.zeros((2, 3, 4)), [[-2, 0, 0, 10], [0, 3, 0, 20], [0, 0, 5, 30], [0, 0, 0, 1]])
    assert image.to_ras((1, 2, 1)).tolist() == [8, 26, 35]
    assert image.to_ijk((8, 26, 35)) == pytest.approx([1, 2, 1])
    assert image.find_voxel_index((8.9, 26, 37.4)) == (1, 2, 1)
    assert image.find_voxel_index((8, 26, 37.6)) is None


@pytest.mark.parametrize("seed", range(10))
def test_canonical_view_and_crop_preserve_voxel_positions(seed):
    image = create_random_image(seed)
    for view in (image.to_canonical(), image.crop(np.s_[1:4, 2:, :3])):
        for k, j, i in np.ndindex(view.array.shape):
            assert image.array[image.find_voxel_index(view.to_ras((i, j, k)))] == view.array[k, j, i]


def test_all_48_orientations_have_one_canonical_view():
    canonical = Image(np.arange(24).reshape(2, 3, 4), np.diag([-1.0, -2, 3, 1]))
    for order, flips in product(permutations(range(3)), product((1, -1), repeat=3)):
        array = canonical.array.transpose(order)[:: flips[0], :: flips[1], :: flips[2]]
        matrix = np.eye(4)
        matrix[:3, :3] = (canonical.ijk_to_ras[:3, 2::-1][:, order] * flips)[:, ::-1]
        matrix[:3, 3] = canonical.to_ras(np.argwhere(canonical.array == array[0, 0, 0])[0, ::-1])
        view = Image(array, matrix).to_canonical()
        assert np.array_equal(view.array, canonical.array)
        assert np.allclose(view.ijk_to_ras, canonical.ijk_to_ras)


@pytest.mark.parametrize("seed", range(10))
def test_cropped_mask_resamples_to_the_original(seed):
    image = create_random_image(seed)
    mask = image.array < 6
    cropped = masks.crop_to_bounding_box(image.with_array(mask).to_canonical())
    box, inside = masks.resample_mask(cropped, image)
    assert np.array_equal(inside, mask[box])
    assert inside.sum() == 6
    assert masks.contains_point(cropped, masks.find_interior_point(cropped))


def test_dice_of_half_overlapping_cubes():
    shifted = np.eye(4)
    shifted[0, 3] = 2
    assert (
        masks.compute_dice(Image(np.ones((4, 4, 4), bool), np.eye(4)), Image(np.ones((4, 4, 4), bool), shifted)) == 0.5
    )


@pytest.mark.parametrize(
    ("array", "matrix", "cause"),
    [
        (np.zeros((4, 4)), np.eye(4), "shape"),
        (np.zeros((0, 4, 4)), np.eye(4), "shape"),
        (np.zeros((2, 2, 2)), np.eye(3), "4 x 4"),
        (np.zeros((2, 2, 2)), np.diag([1, 0, 1, 1]), "invertible"),
        (np.zeros((2, 2, 2)), np.diag([1, np.nan, 1, 1]), "finite"),
    ],
)
def test_invalid_array_or_matrix_is_rejected(array, matrix, cause):
    with pytest.raises(InputError, match=cause):
        Image(array, matrix)
