"""Synthetic masses, devices and image borders in batches of preprocessed patches (N, 1, size, size).

Centers are (N, 2) and relative to the patch center. Radii are (N,), in patch pixels.
"""

import math

import torch
from torch import Tensor

from lesioncad.training.mammo.sampling import BatchRandom, blur_box, draw_rotated_coordinates, draw_smooth_noise

_ANGLE_COUNT = 256
_MIN_TISSUE_LEVEL = 0.15
_GLAND_LEVEL = 3.6


def insert_masses(patches: Tensor, centers: Tensor, radii: Tensor, radii_mm: Tensor) -> tuple[Tensor, Tensor]:
    """Return `patches` with one mass each, from oval to spiculated, and the masses' exact coverage."""
    random, radii = BatchRandom(patches), radii.view(-1, 1, 1, 1)
    u, v = draw_rotated_coordinates(patches, centers)
    stretch = random.draw_uniform(1, 1.35)
    u, v = u / stretch, v * stretch
    angle_index = ((torch.atan2(v, u) / (2 * math.pi) + 0.5) * (_ANGLE_COUNT - 1)).long().flatten(1)

    def draw_profile(first: int, last: int) -> Tensor:
        return _draw_periodic_curves(patches, first, last).gather(1, angle_index).view_as(patches)

    irregularity = random.draw_uniform(0.02, 0.13) * draw_profile(2, 12)
    lobulation = random.draw_uniform(0, 0.2) * (draw_profile(2, 5).abs() - 0.85)
    distance = torch.hypot(u, v) / radii / (irregularity + lobulation).exp()  # 1 on the contour
    is_tissue = (blur_box(patches, 3) / _MIN_TISSUE_LEVEL - 1).clamp(0, 1)
    coverage = (0.5 + (1 - distance) * radii).clamp(0, 1) * is_tissue

    sharp = (1 - distance**2).clamp(min=0) ** random.draw_uniform(0.2, 0.65)
    indistinct = torch.sigmoid((0.88 - distance) / random.draw_uniform(0.06, 0.2))
    blend = (random.draw_uniform(-0.2, 1.2) + 0.4 * draw_profile(1, 3)).clamp(0, 1)
    thickness = torch.lerp(sharp, indistinct, blend)
    thickness = thickness * (1 + random.draw_uniform(0, 0.15) * draw_smooth_noise(patches, 28))
    spicule_extent = (1 - (distance - 1).abs() / random.draw_uniform(0.3, 0.7)).clamp(min=0)
    spicules = (draw_profile(9, 40) - 0.5).clamp(0, 1.5) * spicule_extent
    thickness = thickness + random.draw_bernoulli(0.3) * random.draw_uniform(0.1, 0.3) * spicules

    # A mass displaces some tissue, and a large one is the brightest percent of the breast, which sets the levels.
    mean = (patches * coverage).sum((2, 3), keepdim=True) / coverage.sum((2, 3), keepdim=True).clamp(min=1)
    radii_mm = radii_mm.view(-1, 1, 1, 1)
    contrast = random.draw_uniform(0.7, 1.8) * (radii_mm / 5) ** 0.3
    result = patches + random.draw_uniform(0, 0.7) * coverage * (mean - patches)
    result = result + contrast * blur_box(thickness, 3) * is_tissue
    compression = (radii_mm / 20).clamp(max=0.6)
    return result - compression * (result - _GLAND_LEVEL).clamp(min=0), coverage


def insert_devices(patches: Tensor, centers: Tensor, radii: Tensor) -> tuple[Tensor, Tensor]:
    """Return `patches` with one opaque object each, such as a marker, pacemaker or implant, and its coverage."""
    random, radii = BatchRandom(patches), radii.view(-1, 1, 1, 1)
    u, v = draw_rotated_coordinates(patches, centers)
    exponent = 2 + random.draw_bernoulli(0.5) * random.draw_uniform(0, 3)
    u = u / random.draw_uniform(1, 1.5)
    distance = ((u.abs() / radii) ** exponent + (v.abs() / radii) ** exponent) ** (1 / exponent)
    coverage = (0.5 + (1 - distance) * radii / random.draw_uniform(1, 2)).clamp(0, 1)
    components = random.draw_bernoulli(0.5) * random.draw_uniform(0.2, 0.9) * (draw_smooth_noise(patches, 20) > 0.5)
    rim = random.draw_uniform(0, 0.6) * distance**4
    interior = random.draw_uniform(4.2, 7) - components - rim.clamp(max=1) + random.draw_uniform(0, 0.1) * patches
    # An object that takes the highest quantiles darkens the tissue around it.
    return torch.lerp(patches * random.draw_uniform(0.65, 1), interior, coverage), coverage


def draw_visibility(patches: Tensor, centers: Tensor, radii: Tensor, probability: float) -> Tensor:
    """Return 1 where a pixel stays visible. With `probability`, an image border passes through or near the mass."""
    random = BatchRandom(patches)
    u, _ = draw_rotated_coordinates(patches, centers)
    border = random.draw_uniform(-0.1, 1.2) * radii.view(-1, 1, 1, 1) + 1e4 * random.draw_bernoulli(1 - probability)
    return (0.5 + border - u).clamp(0, 1)


def _draw_periodic_curves(batch: Tensor, first: int, last: int) -> Tensor:
    """Return (N, _ANGLE_COUNT) sums of the harmonics `first` to `last`, with 1/f amplitudes and deviation 1."""
    harmonics = torch.arange(first, last + 1, device=batch.device)[:, None]
    random = BatchRandom(batch, (len(harmonics), 1))
    angles = torch.linspace(0, 2 * math.pi, _ANGLE_COUNT, device=batch.device)
    curves = (random.draw_normal() / harmonics * (harmonics * angles + random.draw_uniform(0, 7)).cos()).sum(1)
    return curves / curves.std(1, keepdim=True)
