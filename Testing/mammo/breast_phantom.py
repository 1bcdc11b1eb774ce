"""A mammogram phantom with a known breast, muscle and lesions. Positions are (y, x) in mm from the top left."""

import numpy as np
from scipy import ndimage as ndi

from lesioncad import Image

CLUSTER_MM = np.array([60, 30]) + np.array(
    [(0, 0), (-2, 1), (2, 1.5), (1, -2), (-1.5, -1.5), (0, 3), (3, -0.5), (-3, 3)]
)


def get_pixel_positions_mm(image):
    rows, columns = image.array.shape[1:]
    return np.ix_((np.arange(rows) + 0.5) * image.spacing[1], (np.arange(columns) + 0.5) * image.spacing[0])


def compute_normalized_radius(image):
    """Return each pixel's elliptical radius, which is below 1 in the breast."""
    y, x = get_pixel_positions_mm(image)
    return np.hypot((y - 45) / 62, x / 60)


def create_muscle_mask(image):
    y, x = get_pixel_positions_mm(image)
    return y / 55 + x / 25 < 1


def create_breast_phantom(pixel_mm=0.2, seed=0):
    rng = np.random.default_rng(seed)
    column_mm, row_mm = np.broadcast_to(pixel_mm, 2)
    shape = round(120 / row_mm), round(90 / column_mm) + 1
    image = Image(np.zeros((1, *shape)), np.diag([-column_mm, -row_mm, 1, 1]))
    tissue = ndi.zoom(ndi.gaussian_filter(rng.normal(0, 150, (120, 90)), 2), np.divide(shape, (120, 90)), order=2)
    thickness = np.sqrt(np.clip((1 - compute_normalized_radius(image)) * 12, 0, 1))
    intensity = 100 + thickness * (1500 + tissue + 500 * create_muscle_mask(image)) + rng.normal(0, 1.5 / row_mm, shape)
    return image.with_array(intensity[None].astype(np.float32))


def add_spots(image, centers, sigma_mm, height):
    y, x = get_pixel_positions_mm(image)
    gaussians = [
        np.exp(-0.5 * ((axis.ravel() - position[:, None]) / sigma_mm) ** 2)
        for axis, position in zip((y, x), np.transpose(centers), strict=True)
    ]
    return image.with_array(image.array + (height * gaussians[0].T @ gaussians[1]).astype(np.float32))


def position_to_ras(image, y, x):
    return image.to_ras([x / image.spacing[0] - 0.5, y / image.spacing[1] - 0.5, 0])


def mirror_image(image):
    return image.with_array(image.array[..., ::-1].copy())
