import numpy as np
import pytest
from scipy import ndimage as ndi

from lesioncad import Image, InputError
from lesioncad.imaging.image import SourceMetadata
from lesioncad.imaging.masks import compute_dice
from lesioncad.mammo.breast import find_breast
from Testing.mammo.breast_phantom import (
    compute_normalized_radius,
    create_breast_phantom,
    create_muscle_mask,
    mirror_image,
)


@pytest.mark.parametrize("pixel_mm", [0.2, 0.5, (0.15, 0.3)])
def test_the_breast_and_its_muscle_are_found(pixel_mm):
    image = create_breast_phantom(pixel_mm)
    breast = find_breast(image)
    assert compute_dice(breast.mask, image.with_array([compute_normalized_radius(image) < 1])) > 0.98
    assert compute_dice(breast.pectoral, image.with_array([create_muscle_mask(image)])) > 0.9
    assert breast.chest_side == "left"


def test_labels_tape_and_scanner_bars_are_excluded():
    image = create_breast_phantom()
    clean = find_breast(image).mask.array
    image.array[0, 40:120, 350:430] = image.array[0, -20:] = image.array[0, :, -15:] = 4000
    image.array[0, 300:315, 280:] += 600
    mask = find_breast(image).mask.array
    assert not mask[0, :, 66:].any()
    assert not mask[0, -4:].any()
    assert mask[clean].mean() > 0.99


def test_a_collimators_shadow_that_is_larger_than_the_breast_is_excluded():
    image = create_breast_phantom(0.5)
    margins = (0, 0), (100, 100), (0, 140)
    framed = image.with_array(np.pad(image.array, margins, constant_values=2 * image.array.max()))
    assert (
        compute_dice(
            find_breast(framed).mask, framed.with_array(np.pad([compute_normalized_radius(image) < 1], margins))
        )
        > 0.95
    )


@pytest.mark.parametrize("fraction", [0.15, 0.5, 1])
def test_a_viewers_frame_and_the_name_on_it_are_excluded(fraction):
    image, margins = create_breast_phantom(0.5), ((0, 0), (60, 60), (60, 60))
    framed = image.with_array(np.pad(image.array, margins, constant_values=fraction * image.array.max()))
    framed.array[0, 20:36, 80:200:3] = image.array.max() * (fraction < 1)
    mask = find_breast(framed).mask
    assert compute_dice(mask, framed.with_array(np.pad([compute_normalized_radius(image) < 1], margins))) > 0.95
    assert not mask.array[0, :28].any()


def test_both_breasts_of_a_cleavage_view_are_found():
    image = create_breast_phantom(0.5)
    both, inside = (
        np.concatenate([first, first[:, ::-1]], 1)
        for first in (image.array, np.array([compute_normalized_radius(image) < 1]))
    )
    assert compute_dice(find_breast(image.with_array(both)).mask, image.with_array(inside)) > 0.95


def test_a_craniocaudal_view_has_no_muscle():
    image = create_breast_phantom()
    assert not find_breast(Image(image.array, image.ijk_to_ras, SourceMetadata(view="CC"))).pectoral.array.any()


def test_a_mirrored_film_gives_exactly_the_mirrored_breast(sample_mammogram):
    first, second = find_breast(sample_mammogram), find_breast(mirror_image(sample_mammogram))
    assert {first.chest_side, second.chest_side} == {"left", "right"}
    for name in ("mask", "pectoral", "depth_mm"):
        np.testing.assert_array_equal(getattr(first, name).array[..., ::-1], getattr(second, name).array)


@pytest.mark.parametrize("scale", [np.sqrt, np.square, lambda x: np.tanh(3 * x), lambda x: 255 * x - 1000])
def test_the_intensity_curve_has_little_effect(sample_mammogram, scale):
    film = Image(sample_mammogram.array[:, ::4, ::4] / 65535, sample_mammogram.ijk_to_ras @ np.diag([4, 4, 1, 1]))
    assert compute_dice(find_breast(film).mask, find_breast(film.with_array(scale(film.array))).mask) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_dark_curve_does_not_classify_fat_as_air(seed):
    """A processed digital image: black air, and a bright gland in streaky fat."""
    image = create_breast_phantom(0.5)
    streaks = ndi.gaussian_filter(np.random.default_rng(seed).normal(0, 6, image.array.shape[1:]), 2)
    inside = compute_normalized_radius(image) < 1
    intensity = inside * np.where(compute_normalized_radius(image) < 0.5, 0.9, 0.3 + 0.07 * streaks).clip(0.05)
    dark = image.with_array([np.round(4095 * intensity**2.5)])
    assert compute_dice(find_breast(dark).mask, image.with_array([inside])) > 0.95


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.zeros((1, 50, 50)), "blank"), (np.full((1, 50, 50), np.nan), "not numbers"), (np.ones((3, 9, 9)), "3 slices")],
)
def test_non_mammogram_is_rejected(array, cause):
    with pytest.raises(InputError, match=cause):
        find_breast(Image(array, np.eye(4)))


def test_a_bare_array_and_a_single_row_are_rejected():
    film = create_breast_phantom(0.4)
    with pytest.raises(InputError, match="must be an Image"):
        find_breast(film.array)
    with pytest.raises(InputError, match="too narrow"):
        find_breast(film.crop(np.s_[:, 150:151, :]))
