"""Downsampled training scans on the device. Tensors are [channel, z, y, x], with x, y and z along R, A and S."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

AIR_HU = -1000.0
_TISSUE_HU = -400.0
_SPACING_MM = 4.0


@dataclass(frozen=True)
class Scan:
    name: str
    hu: torch.Tensor  # (1, z, y, x)
    body: torch.Tensor  # (1, z, y, x), 0 or 1
    center: torch.Tensor  # (3,) RAS position of the volume's center
    size_mm: torch.Tensor  # (3,) extent along R, A and S

    def normalize_points(self, ras: torch.Tensor) -> torch.Tensor:
        """Map RAS points to the range -1..1 that `grid_sample` uses."""
        return (ras - self.center) * 2 / self.size_mm


def create_scan(name: str, hu: torch.Tensor, ijk_to_ras: np.ndarray) -> Scan:
    """Downsample `hu[k, j, i]`, whose i, j and k run along R, A and S in either direction, and mask the body."""
    steps = np.diag(ijk_to_ras)[:3]
    shape = np.array(hu.shape[::-1])
    size_mm = np.abs(steps) * shape
    center = ijk_to_ras[:3, :3] @ ((shape - 1) / 2) + ijk_to_ras[:3, 3]
    output_shape = np.minimum(shape, np.round(size_mm / _SPACING_MM)).astype(int)[::-1].tolist()
    coarse = functional.adaptive_avg_pool3d(hu[None].float().clamp(AIR_HU, 1500), output_shape)
    coarse = coarse.flip([3 - axis for axis in range(3) if steps[axis] < 0])
    return Scan(name, coarse, compute_body_mask(coarse), coarse.new_tensor(center), coarse.new_tensor(size_mm))


def compute_body_mask(hu: torch.Tensor) -> torch.Tensor:
    """Return the voxels that have tissue in at least three of the four axial directions, without the table."""
    eroded = -functional.max_pool2d(-(hu > _TISSUE_HU).float(), 3, 1, 1)
    tissue = functional.max_pool2d(eroded, 3, 1, 1)
    direction_count = torch.zeros_like(tissue)
    for axis in (2, 3):
        cumulative = tissue.cumsum(axis)
        direction_count += (cumulative > 0).float() + (cumulative - tissue < tissue.sum(axis, keepdim=True)).float()
    return (direction_count >= 3).float()


def sample_volume(volume: torch.Tensor, points: torch.Tensor, padding_mode: str = "border") -> torch.Tensor:
    """Interpolate `volume` (channel, z, y, x) at normalized `points` (..., 3). Returns (channel, ...)."""
    values = functional.grid_sample(
        volume[None], points.reshape(1, 1, 1, -1, 3), padding_mode=padding_mode, align_corners=False
    )
    return values.reshape(len(volume), *points.shape[:-1])


def smooth_volume(volume: torch.Tensor, iteration_count: int) -> torch.Tensor:
    """Apply the kernel (1, 2, 1) / 4 along the last three axes: a Gaussian of variance `iteration_count` / 2 voxels."""
    for axis in (-1, -2, -3) * iteration_count:
        size = volume.shape[axis]
        padded = torch.cat([volume.narrow(axis, 0, 1), volume, volume.narrow(axis, size - 1, 1)], axis)
        volume = (padded.narrow(axis, 0, size) + padded.narrow(axis, 2, size)).add_(volume, alpha=2).div_(4)
    return volume
