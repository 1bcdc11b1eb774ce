"""A random body with spherical lesions that can be scanned in any pose, and a segmenter that needs no model."""

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

from lesioncad import Finding, Image

FAT_HU, LESION_HU = -100, 50
SITES = np.array([[-40.0, 20, -40], [35, -20, -20], [-20, -25, 25], [30, 25, 62]])
ROTATION = Rotation.from_euler("xyz", [4, -3, 8], degrees=True).as_matrix()
TRANSLATION = np.array([150, -80, 900])


def to_follow_up(points):
    """Map body positions to RAS in a follow-up scan: a bend along S, a rotation and a translation."""
    bent = np.array(points, float)
    bent[..., 1] += 6 * np.sin(bent[..., 2] / 45)
    return bent @ ROTATION.T + TRANSLATION


def scan_phantom(spheres, *, is_follow_up=False, top_mm=80, tissue_hu=45, seed=0):
    """`spheres` are (center, radius in mm) pairs. A follow-up has other voxels, and ends at `top_mm`."""
    spacing = np.array([-2.2, -2.2, 3.0] if is_follow_up else [-2.0, -2.0, 2.5])
    matrix = np.diag([*spacing, 1])
    matrix[:3, 3] = np.array([95, 80, -80]) + TRANSLATION * is_follow_up
    shape = (np.array([-190, -160, top_mm + 80]) / spacing).astype(int)[::-1]
    points = np.moveaxis(np.indices(shape)[::-1], 0, -1) * spacing + matrix[:3, 3]
    if is_follow_up:
        points = (points - TRANSLATION) @ ROTATION
        points[..., 1] -= 6 * np.sin(points[..., 2] / 45)
    texture = ndi.gaussian_filter(np.random.default_rng(seed).standard_normal((48, 48, 48)), 1.2)
    is_tissue = ndi.map_coordinates(texture, np.moveaxis(points / 5 + 24, -1, 0), order=1) > 0
    for site in SITES:
        is_tissue &= np.linalg.norm(points - site, axis=-1) > 15
    hu = np.where(is_tissue, tissue_hu, FAT_HU)
    for center, radius_mm in spheres:
        distance_mm = np.linalg.norm(points - center, axis=-1)
        hu[(distance_mm < radius_mm + 3) & is_tissue] = FAT_HU
        hu[distance_mm < radius_mm] = LESION_HU
    hu[(points[..., 0] / 85) ** 2 + (points[..., 1] / 65) ** 2 > 1] = -1000
    return Image((hu + np.random.default_rng(1).normal(0, 8, shape)).astype(np.int16), matrix)


def segment_component(kind, ct, ras, model=None):
    """Return the connected soft tissue at `ras`, in place of `node_at` and `segment_lesion`."""
    labels, _ = ndi.label(ct.array > -25)
    index = ct.find_voxel_index(ras)
    if index is None or not labels[index]:
        return None
    return Finding.from_mask(kind, 0.9, ct, ct.with_array(labels == labels[index]), origin="clicked")
