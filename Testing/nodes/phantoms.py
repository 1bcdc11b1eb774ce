"""Balls and tubes in fat."""

import numpy as np
from scipy import ndimage as ndi

from lesioncad import Image
from lesioncad.imaging.masks import compute_dice, crop_to_bounding_box

RAS = np.moveaxis(np.indices((100, 100, 100))[::-1] - 50.0, 0, -1)


def create_ball(diameters, center=(0, 0, 0)):
    return ((2 * (RAS - center) / diameters) ** 2).sum(-1) <= 1


def create_tube(diameter, r):
    return np.hypot(RAS[..., 0] - r, RAS[..., 1]) <= diameter / 2


def create_scan(*parts):
    """Later (mask, HU) parts cover earlier ones, in fat, with a scanner's blur and noise."""
    hu = np.full(RAS.shape[:3], -95.0)
    for mask, value in parts:
        hu[mask] = value
    matrix = np.eye(4)
    matrix[:3, 3] = -50
    return Image(ndi.gaussian_filter(hu, 0.6) + np.random.default_rng(0).normal(0, 12, hu.shape), matrix)


def measure_dice(finding, ct, mask):
    return compute_dice(finding.outline, crop_to_bounding_box(ct.with_array(mask)))
