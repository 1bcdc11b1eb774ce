"""The position features of the paper's candidate forest. Stored forests depend on their order and units."""

from functools import lru_cache

import numpy as np
from scipy.special import softmax

from lesioncad.nodes.localizer.coordinates import Anatomy, compute_voxel_centers

_SPINE_KERNEL_MM = 15.0
_CENTRAL_HALF_WIDTH_MM = 40
_LUNG_HU = (-975, -400)  # bowel gas is darker
_MAX_BOWEL_FRACTION = 0.1  # of the anterior half of an abdomen that passes for lung
_MIN_HALF_AREA_VOXELS = 250


def compute_position_features(anatomy: Anatomy, ras: np.ndarray) -> np.ndarray:
    """Return (4, N) features of the RAS points `ras` (N, 3).

    They are the distances in mm to the right of the spine and anterior to it, the latter as a fraction of the distance
    from the spine to the anterior skin, and the fraction of lung in the body's cross-section.
    """
    levels, *profiles = _compute_profiles(anatomy)
    spine_r, spine_a, skin_a, lung_fraction = (np.interp(ras[:, 2], levels, profile) for profile in profiles)
    anterior_mm = ras[:, 1] - spine_a
    return np.stack([ras[:, 0] - spine_r, anterior_mm, anterior_mm / (skin_a - spine_a).clip(1), lung_fraction])


@lru_cache(maxsize=1)
def _compute_profiles(anatomy: Anatomy) -> tuple[np.ndarray, ...]:
    """Return, per slice of `anatomy.body`: S, the spine's R and A, the anterior skin's A, and the lung fraction."""
    body = anatomy.body
    ras = compute_voxel_centers(body)
    canonical = anatomy.to_canonical(ras).reshape(ras.shape)
    offset = canonical[..., :2].copy()
    offset[..., 1] -= np.interp(canonical[..., 2], *anatomy.model.spine_curve.T)
    weight = softmax(-0.5 * np.square(offset / _SPINE_KERNEL_MM).sum(3), axis=(1, 2))
    spine_r, spine_a = (weight[..., None] * (ras[..., :2] - offset)).sum((1, 2)).T

    is_central = np.abs(ras[..., 0] - spine_r[:, None, None]) < _CENTRAL_HALF_WIDTH_MM
    central_fraction = np.where(is_central, body.array, 0).max(2)  # (k, j)
    step_mm, row_a = body.spacing[1], ras[0, :, 0, 1]
    anterior_fraction = ((row_a - spine_a[:, None]) / step_mm + 0.5).clip(0, 1)
    skin_a = spine_a + step_mm * (central_fraction * anterior_fraction).sum(1)
    middle_a = skin_a - step_mm * central_fraction.sum(1) / 2
    return ras[:, 0, 0, 2], spine_r, spine_a, skin_a, _compute_lung_fraction(anatomy, middle_a)


def _compute_lung_fraction(anatomy: Anatomy, middle_a: np.ndarray) -> np.ndarray:
    """Bowel gas rises to the anterior half, so that half counts only where effusions fill the posterior one."""
    hu = anatomy.hu.array[::2]
    in_body = (anatomy.body.array > 0.5).repeat(2, 1).repeat(2, 2)
    row_a = anatomy.hu.ijk_to_ras[1, 3] + anatomy.hu.spacing[1] * np.arange(hu.shape[1])
    is_posterior = (row_a < middle_a[:, None])[:, :, None]
    fractions = []
    for half in (in_body & is_posterior, in_body & ~is_posterior):
        lung = half & (hu > _LUNG_HU[0]) & (hu < _LUNG_HU[1])
        # Partial volume at the skin and around gas has the density of lung, but is one voxel thin.
        lung = lung[:, 1:, 1:] & lung[:, :-1, 1:] & lung[:, 1:, :-1] & lung[:, :-1, :-1]
        fractions.append(lung.sum((1, 2)) / half.sum((1, 2)).clip(_MIN_HALF_AREA_VOXELS))
    return np.asarray(np.maximum(fractions[0], fractions[1] - _MAX_BOWEL_FRACTION))
