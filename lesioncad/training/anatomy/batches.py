"""Augmented training batches, generated on the device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import torch
from torch.nn import functional

from lesioncad.training.anatomy.registration import sample_fields
from lesioncad.training.anatomy.scans import AIR_HU, Scan

_NON_ANATOMICAL_FRACTION = 0.04
_MIN_SLAB_MM = 30.0
_AXIS_ORDERS = tuple(permutations(range(3)))


@dataclass(frozen=True)
class Batch:
    hu: torch.Tensor  # (batch, 1, z, y, x)
    canonical: torch.Tensor  # (batch, 3, z / 2, y / 2, x / 2), in mm
    body: torch.Tensor  # (batch, 1, z / 2, y / 2, x / 2), 0..1
    has_body: torch.Tensor  # (batch,); false for a phantom or an empty crop


class BatchSampler:
    """Draws deformed crops of registered scans. `fields` is the result of `register_scans`."""

    def __init__(self, scans: Sequence[Scan], fields: torch.Tensor, spacing_mm: float) -> None:
        self._fields, self._spacing_mm, self._device = fields, spacing_mm, fields.device
        # With air at 0, grid_sample's zero padding is air.
        self._volumes = [self._downsample(torch.cat([scan.hu - AIR_HU, scan.body]), scan) for scan in scans]
        self._size_mm = torch.stack([scan.size_mm for scan in scans])
        # Scans of rarely imaged levels, such as the pelvis, are drawn more often.
        levels = fields[:, 2].mean((2, 3))
        neighbor_count = ((levels[:, :, None] - levels.flatten()).abs() < 30).sum(2)
        self._scan_weights = (neighbor_count**-0.6).mean(1).cpu() * self._size_mm[:, 2].cpu().sqrt()

    def sample_batch(self, batch_size: int, shape: tuple[int, int, int]) -> Batch:
        """Return `batch_size` crops of `shape` (z, y, x) voxels."""
        scan_indices = torch.multinomial(self._scan_weights, batch_size, replacement=True)
        device_indices = scan_indices.to(self._device, non_blocking=True)
        axes = [(torch.arange(size, device=self._device) - (size - 1) / 2) * self._spacing_mm for size in shape]
        position = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1])[None]  # (1, 3, z, y, x), in mm
        points = self._sample_points(position, self._size_mm[device_indices])
        hu, body = torch.cat(
            [
                functional.grid_sample(self._volumes[index], grid[None], align_corners=False)
                for index, grid in zip(scan_indices.tolist(), points.permute(0, 2, 3, 4, 1), strict=True)
            ]
        ).split(1, 1)
        coarse_points = functional.avg_pool3d(points, 2)
        canonical = sample_fields(self._fields[device_indices], coarse_points.flatten(2).transpose(1, 2))
        hu = self._augment_intensity(hu + AIR_HU, body, position)
        if phantom_count := int((torch.rand(batch_size) < _NON_ANATOMICAL_FRACTION).sum()):
            hu[:phantom_count] = self._create_phantoms(phantom_count, position)
            body[:phantom_count] = 0
        hu, is_visible = self._limit_field_of_view(hu, position)
        hu = hu + torch.randn_like(hu) * self._draw_uniform(batch_size, 0, 1) ** 2 * 15
        body = functional.avg_pool3d(body * is_visible, 2)
        return Batch(hu, canonical.transpose(1, 2).reshape(coarse_points.shape), body, body.flatten(1).amax(1) > 0.5)

    def _downsample(self, volume: torch.Tensor, scan: Scan) -> torch.Tensor:
        """Trilinear interpolation of the result is about as smooth as the mean over a voxel of a batch."""
        shape = (scan.size_mm / (0.6 * self._spacing_mm)).round().int().tolist()[::-1]
        return functional.adaptive_avg_pool3d(volume[None], (shape[0], shape[1], shape[2]))

    def _draw_uniform(self, count: int, low: float, high: float, channels: int = 1) -> torch.Tensor:
        return torch.empty(count, channels, 1, 1, 1, device=self._device).uniform_(low, high)

    def _draw_flags(self, count: int, probability: float) -> torch.Tensor:
        return self._draw_uniform(count, 0, 1) < probability

    def _draw_noise(self, count: int, channels: int, shape: Sequence[int], cell_mm: Sequence[int]) -> torch.Tensor:
        coarse_shape = [int(size * self._spacing_mm / cell) + 2 for size, cell in zip(shape, cell_mm, strict=True)]
        noise = torch.randn(count, channels, *coarse_shape, device=self._device)
        return functional.interpolate(noise, tuple(shape), mode="trilinear")

    def _sample_points(self, position: torch.Tensor, size_mm: torch.Tensor) -> torch.Tensor:
        """Return normalized scan coordinates (batch, 3, z, y, x) under a random affine and elastic transform."""
        count, shape = len(size_mm), position.shape[2:]
        # A factor above 1 makes the patient smaller; the largest ones give the size of a young child.
        log_scale = self._draw_uniform(count, -0.17, 0.17) + self._draw_uniform(count, -0.12, 0.12, 3)
        log_scale += self._draw_flags(count, 0.12) * self._draw_uniform(count, 0, 0.55)
        x, y, z = (position * log_scale.exp()).split(1, 1)
        roll, pitch, yaw = (torch.randn(count, 1, 1, 1, 1, device=self._device) * std for std in (0.12, 0.06, 0.05))
        x, y = x * roll.cos() - y * roll.sin(), x * roll.sin() + y * roll.cos()
        points = torch.cat([x + yaw * z, y + pitch * z, z - yaw * x - pitch * y], 1)
        points += self._draw_noise(count, 3, shape, (100, 100, 100)) * self._draw_uniform(count, 0, 8)
        points += self._draw_uniform(count, -20, 20, 3)
        size_mm = size_mm[:, :, None, None, None]
        crop_mm = shape[0] * self._spacing_mm * log_scale[:, 2:].exp()
        points[:, 2:] += self._draw_uniform(count, -1, 1) * ((size_mm[:, 2:] - crop_mm).abs() / 2 + 20)
        return points * 2 / size_mm

    def _augment_intensity(self, hu: torch.Tensor, body: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        count, shape = len(hu), hu.shape[2:]
        x, y, _ = position.split(1, 1)
        # Contrast enhancement, bone density and the contrast of fat.
        hu = hu + (hu - 45).clamp(0, 150) * self._draw_uniform(count, -0.6, 0.9)
        hu = hu + (hu - 150).clamp(min=0) * self._draw_uniform(count, -0.4, 0.4)
        hu = hu + (hu.clamp(-100, 20) - 20) * self._draw_uniform(count, -0.5, 0.2) * (hu > -500)
        hu = hu + self._draw_uniform(count, -20, 20)
        # Effusion and consolidation fill the lungs; tumors, gas and oral contrast replace tissue.
        noise = self._draw_noise(count, 2, shape, (60, 60, 60))
        is_fluid = noise[:, :1] * 40 - y + x * self._draw_uniform(count, -1, 1) > self._draw_uniform(count, 10, 130)
        hu = torch.where(is_fluid & (body > 0.5) & (hu < -200) & self._draw_flags(count, 0.2), 15.0, hu)
        is_replaced = (noise[:, 1:] > self._draw_uniform(count, 0.9, 2.2)) & (body > 0.5)
        replacement = torch.where(self._draw_flags(count, 0.15), -950.0, self._draw_uniform(count, -20, 120))
        hu = torch.where(is_replaced & self._draw_flags(count, 0.4), replacement, hu)
        # Shards have no table. It is behind a supine patient and in front of a prone one, so its side is random.
        table_y = y * self._draw_uniform(count, -1, 1).sign() + x**2 * self._draw_uniform(count, 0, 0.002)
        depth = table_y - self._draw_uniform(count, 90, 170)
        is_shell = (depth.abs() < 7) | ((depth - self._draw_uniform(count, 10, 50)).abs() < 5)
        table_hu = torch.where(is_shell, self._draw_uniform(count, -850, -200), self._draw_uniform(count, -1000, -820))
        is_table = (depth > -7) & (depth < 55) & (body < 0.1) & self._draw_flags(count, 0.75)
        return torch.where(is_table, table_hu, hu)

    def _create_phantoms(self, count: int, position: torch.Tensor) -> torch.Tensor:
        """Return one or two irregular cylinders of fat, muscle and bone, like limbs or a water phantom."""
        x, y, z = position.split(1, 1)
        radius = self._draw_uniform(count, 45, 110)
        separation = self._draw_flags(count, 0.5) * radius * self._draw_uniform(count, 0.9, 1.4)
        distance = torch.hypot(x.abs() - separation, y * self._draw_uniform(count, 0.75, 1.2))
        distance = torch.hypot(distance, z * self._draw_flags(count, 0.3) * (separation == 0))
        noise = self._draw_noise(count, 1, position.shape[2:], (150, 40, 40)) * self._draw_uniform(count, 0, 8)
        fraction = (distance + noise) / radius
        outer_hu = torch.where(self._draw_flags(count, 0.7), -95.0, 700.0)
        hu = torch.where(fraction < self._draw_uniform(count, 0.65, 1), self._draw_uniform(count, 0, 70), outer_hu)
        hu = torch.where(fraction < self._draw_uniform(count, -0.1, 0.25), 700.0, hu)
        return torch.lerp(
            hu, torch.full_like(hu, AIR_HU), ((fraction - 1) * radius / self._spacing_mm + 0.5).clamp(0, 1)
        )

    def _limit_field_of_view(self, hu: torch.Tensor, position: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return `hu` cropped to a slab, a circle or a square, and the mask of what remains."""
        count = len(hu)
        x, y, z = (position - self._draw_uniform(count, -35, 35, 3)).split(1, 1)
        length_mm = position.shape[2] * self._spacing_mm
        slab_mm = self._draw_uniform(count, math.log(_MIN_SLAB_MM), math.log(length_mm * 1.3)).exp()
        in_slab = (z.abs() < slab_mm / 2) | self._draw_flags(count, 0.75)
        distance = torch.where(self._draw_flags(count, 0.5), torch.hypot(x, y), torch.maximum(x.abs(), y.abs()))
        in_circle = (distance < self._draw_uniform(count, 75, 220)) | self._draw_flags(count, 0.75)
        # Cropping and resampling tools pad with 0 HU.
        frame_mm = self._draw_uniform(count, 0, 60) * self._draw_flags(count, 0.15)
        in_frame = ~in_circle & (distance < 170 + 2 * frame_mm) & (frame_mm > 0)
        hu = torch.where(in_circle, hu, torch.where(in_frame, 0.0, AIR_HU))
        return torch.where(in_slab, hu, AIR_HU), in_slab & in_circle


def reorient_randomly(hu: torch.Tensor, cube_size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Crop or pad `hu` to a cube, and flip and permute each sample's axes.

    Returns the cubes and, as (batch, 3), the class of `OrientationNetwork` for the patient's R, A and S.
    """
    padding = [(cube_size - size) // 2 for size in hu.shape[:1:-1] for _ in range(2)]
    cubes, labels = [], []
    for cube in functional.pad(hu, padding, value=AIR_HU):
        # Flips are the common fault, so most samples keep the order of the axes.
        order = _AXIS_ORDERS[int(torch.randint(6, ())) if torch.rand(()) < 0.2 else 0]
        is_flipped = torch.randint(2, (3,)).tolist()
        cube = cube.flip([3 - axis for axis in range(3) if is_flipped[axis]])
        cubes.append(cube.permute(0, *(3 - axis for axis in order[::-1])))
        labels.append([2 * order.index(axis) + is_flipped[axis] for axis in range(3)])
    return torch.stack(cubes), torch.tensor(labels).to(hu.device, non_blocking=True)
