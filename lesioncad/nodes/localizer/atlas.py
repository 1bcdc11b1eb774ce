"""Registration of a scan to the atlas, which refines the coordinate network's prediction."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from lesioncad.nodes.localizer.preprocessing import downsample_volume, smooth_volume

# Whether the stage uses the full resolution, the Gaussian sigma of its displacement in grid voxels, its iterations.
_STAGES = ((False, 3.0, 3), (False, 1.5, 2), (True, 1.3, 4))
_FULL_RESOLUTION_RADIUS_MM = 95  # from the body's axis; most stations lie within it
_PRIOR_WEIGHT = 3e-5  # of a displacement of 0, in the units of a squared gradient per mm
_DAMPING = 0.3
_SUBVOXELS = np.array(list(product((0, 1), repeat=3)))  # (k, j, i)


@dataclass(frozen=True, eq=False)
class Atlas:
    """The mean of the registered training scans, in canonical coordinates."""

    features: np.ndarray  # (channel, z, y, x)
    windows: np.ndarray  # for each channel, the low HU, the high HU and the weight
    corner: np.ndarray  # the canonical position of the outer corner of voxel (0, 0, 0)
    spacing_mm: float

    @cached_property
    def downsampled(self) -> "Atlas":
        return Atlas(downsample_volume(self.features), self.windows, self.corner, 2 * self.spacing_mm)

    @cached_property
    def _table(self) -> np.ndarray:
        """(4, channel, voxel): each value and its derivatives along x, y and z."""
        gradients = np.gradient(self.features, self.spacing_mm, axis=(3, 2, 1))
        return np.stack([self.features, *gradients]).reshape(4, len(self.features), -1)

    def compute_features(self, hu: np.ndarray) -> np.ndarray:
        return np.stack(
            [((hu - low) / (high - low)).clip(0, 1) * weight for low, high, weight in self.windows.tolist()]
        )

    def interpolate(self, canonical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values (channel, N) and gradients (3, channel, N) at `canonical` (3, N), to first order."""
        shape = self.features.shape[1:]
        position = (canonical - self.corner[:, None]) / self.spacing_mm
        index = position.astype(np.int32).clip(0, np.array(shape[::-1], np.int32)[:, None] - 1)
        entries = self._table.take((index[2] * shape[1] + index[1]) * shape[2] + index[0], axis=2)
        offset_mm = (position - index.astype(np.float32) - 0.5).clip(-0.5, 0.5) * self.spacing_mm
        return entries[0] + np.einsum("acn,an->cn", entries[1:], offset_mm), entries[1:]


def register_to_atlas(
    atlas: Atlas, hu: np.ndarray, canonical: np.ndarray, mask: np.ndarray, jacobian: np.ndarray
) -> np.ndarray:
    """Return a smooth displacement of `canonical` (3, k, j, i) that matches `hu` to `atlas` in the voxels of `mask`.

    `hu` has twice the resolution of `canonical`. `jacobian[a, b]` is the change of coordinate `a` along index `b`
    (k, j, i) of `canonical`. Each iteration is a Gauss-Newton step for each axis, summed over a Gaussian window.
    """
    features = atlas.compute_features(hu)
    refined = canonical.astype(np.float32)
    for is_full_resolution, sigma, iteration_count in _STAGES:
        if is_full_resolution:
            voxels = np.nonzero(mask & (np.hypot(refined[0], refined[1]) < _FULL_RESOLUTION_RADIUS_MM))
            k, j, i = 2 * np.array(voxels)[:, None] + _SUBVOXELS.T[:, :, None]
            level, target = atlas, features[:, k, j, i].reshape(len(features), -1)
            offsets = (jacobian @ (_SUBVOXELS.T / 2 - 0.25)).astype(np.float32)[:, :, None]
        else:
            voxels = np.nonzero(mask)
            level, target = atlas.downsampled, downsample_volume(features)[:, voxels[0], voxels[1], voxels[2]]
            offsets = np.zeros((3, 1, 1), np.float32)
        components: tuple[Any, ...] = (slice(None), *voxels)
        displacement = np.zeros_like(refined)
        sums = np.zeros((2, *refined.shape), np.float32)
        for _ in range(iteration_count):
            points = (refined + displacement)[components][:, None] + offsets
            values, gradients = level.interpolate(points.reshape(3, -1))
            force = np.einsum("acn,cn->an", gradients, target - values).reshape(points.shape).mean(1)
            curvature = np.einsum("acn,acn->an", gradients, gradients).reshape(points.shape).mean(1)
            curvature += _DAMPING * curvature.sum(0)
            sums[0][components], sums[1][components] = curvature * displacement[components] + force, curvature
            numerator, denominator = smooth_volume(sums, sigma, truncate=2.5)
            displacement = numerator / (denominator + _PRIOR_WEIGHT)
        refined += displacement
    return np.asarray(refined - canonical)
