"""Patches of a scan with simulated lesions in them."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from lesioncad.training.compilation import compile_on_gpu
from lesioncad.training.nodes.synthesis.acquisition import replace_texture
from lesioncad.training.nodes.synthesis.lesions import Lesions
from lesioncad.training.nodes.synthesis.random_values import (
    expand_to_volume,
    sample_uniform,
)
from lesioncad.training.nodes.synthesis.scan_store import ScanStore
from lesioncad.training.nodes.synthesis.tubes import Tubes, render_tubes

_NOISE_TILE_SIZE = 96
_INTERPOLATED_NOISE_DEVIATION = (2 / 3) ** 1.5  # of unit white noise, after trilinear interpolation


@dataclass(frozen=True)
class Rendering:
    hu: Tensor  # [batch, k, j, i]
    opacities: list[Tensor]  # for each slot, the visible fraction of its lesion in each voxel
    centroid_distances: list[Tensor]  # for each slot, in mm
    background_position: Tensor  # where each voxel samples the scan, after all displacement
    background_fraction: Tensor


def render_lesions(
    store: ScanStore, scan: Tensor, position: Tensor, lesions: Lesions, is_active: Tensor, tubes: Tubes | None = None
) -> Rendering:
    """Sample `scan` at `position` [batch, k, j, i, 3], with the lesions whose slot `is_active` [batch, slot].

    With `tubes`, as in training, parts of the scan's own tissue also get the simulated texture.
    """
    spacing, noise_hu = store.spacing[scan], store.noise_hu[scan]
    grain = spacing * sample_uniform(scan, 0.9, 1.6)[:, None]
    noise = sample_noise(position, grain) * expand_to_volume(noise_hu * sample_uniform(scan, 0.45, 1.1))
    texture = sample_noise(position, sample_uniform(scan, 3, 12)[:, None])
    edge_mm = torch.stack([sample_uniform(scan, 1.3, 3.4), 1.3 * spacing[:, 2]], 1)

    remaining, opacities, interiors, centroid_distances = torch.ones_like(noise), [], [], []
    for slot in range(is_active.shape[1]):
        fields = (lesions.seed, lesions.radii, lesions.centroid, lesions.hu, is_active)
        seed, radii, centroid, lesion_hu, active = (values[:, slot].contiguous() for values in fields)
        opacity, interior, centroid_distance, position = _render_slot(
            position, seed, radii, centroid, lesion_hu, active, edge_mm, texture, remaining
        )
        remaining = remaining - opacity
        opacities.append(opacity)
        interiors.append(interior)
        centroid_distances.append(centroid_distance)
    background = store.sample_hu(scan, position)
    if tubes is not None:
        background = render_tubes(replace_texture(background, noise, noise_hu), position, tubes, noise, texture)
    hu, visible_opacities, remaining = _blend_slots(background, opacities, interiors, lesions.encased_hu, noise)
    return Rendering(hu, visible_opacities, centroid_distances, position, remaining)


@compile_on_gpu
def _render_slot(
    position: Tensor,
    seed: Tensor,
    radii: Tensor,
    centroid: Tensor,
    hu: Tensor,
    is_active: Tensor,
    edge_mm: Tensor,
    texture: Tensor,
    remaining: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return one lesion's opacity, HU and distance from its centroid, and `position` displaced by it."""
    offset = position - expand_to_volume(seed)
    distance = offset.norm(dim=-1).clamp(1e-3)
    cosine = (offset[..., 2] / distance).clamp(-1, 1)
    angles = torch.stack([torch.atan2(offset[..., 1], offset[..., 0]), 2 * cosine.acos() - math.pi], -1) / math.pi
    sampled = grid_sample(radii, angles.flatten(1, 2), padding_mode="border", align_corners=True)
    radius, consumed = sampled.unflatten(2, texture.shape[1:3]).unbind(1)
    active = expand_to_volume(is_active)
    # The edge is blurred by the scanner in the plane, and by the slice thickness across it.
    blur_mm = torch.hypot(expand_to_volume(edge_mm[:, 0]), expand_to_volume(edge_mm[:, 1]) * cosine)
    opacity = (4 * (radius - distance) / blur_mm).sigmoid() * active * remaining
    push = (radius - consumed) * active
    falloff = torch.where(distance < radius, distance / radius, ((radius - distance) / (5 + 2.5 * push)).exp())
    return (
        opacity,
        _compute_interior(hu, distance / radius, texture),
        (position - expand_to_volume(centroid)).norm(dim=-1),
        position - offset * (push * falloff / distance)[..., None],
    )


@compile_on_gpu
def _blend_slots(
    background: Tensor, opacities: list[Tensor], interiors: list[Tensor], encased_hu: Tensor, noise: Tensor
) -> tuple[Tensor, list[Tensor], Tensor]:
    """Return the HU, each opacity without the structures that its lesion encases, and the background's fraction."""
    hu, remaining, visible_opacities = torch.zeros_like(background), torch.ones_like(background), []
    for slot, (opacity, interior) in enumerate(zip(opacities, interiors, strict=True)):
        visible = opacity * ((expand_to_volume(encased_hu[:, slot]) - background) / 12).sigmoid()
        hu, remaining = hu + visible * (interior + noise), remaining - visible
        visible_opacities.append(visible)
    return hu + remaining * background, visible_opacities, remaining


def _compute_interior(hu: Tensor, relative_radius: Tensor, texture: Tensor) -> Tensor:
    """Return a lesion's HU at each voxel: heterogeneous, and at times necrotic, calcified or with a fatty hilum."""
    is_solid = hu > 0
    heterogeneity = sample_uniform(hu, 0, 1) ** 2 * torch.where(hu < -130, 110, 18)
    choice = sample_uniform(hu, 0, 1)
    necrosis = (choice < 0.14) * is_solid * (sample_uniform(hu, 5, 28) - hu).clamp(max=0)
    calcification = (choice > 0.96) * is_solid * sample_uniform(hu, 150, 600)
    hilum = ((choice > 0.91) & (choice < 0.96)) * is_solid * (-60 - hu)
    core = (8 * (expand_to_volume(sample_uniform(hu, 0.5, 0.85)) - relative_radius + 0.1 * texture)).sigmoid()
    spots = (5 * (texture - 1.2)).sigmoid()
    return (
        expand_to_volume(hu)
        + expand_to_volume(heterogeneity) * texture
        + expand_to_volume(necrosis) * core
        + expand_to_volume(calcification + hilum) * spots * core
    )


def sample_noise(position: Tensor, grain_mm: Tensor) -> Tensor:
    """Return noise of unit variance at `position`, correlated over `grain_mm` [batch, 1 or 3]."""
    index = position / expand_to_volume(grain_mm) + expand_to_volume(
        torch.rand(len(position), 3, device=position.device) * 1000
    )
    grid = (index * (2 / _NOISE_TILE_SIZE)).flatten(0, 1)[None]
    values = grid_sample(_get_noise_tile(position.device), grid, padding_mode="reflection", align_corners=True)
    return values.reshape(position.shape[:-1]) / _INTERPOLATED_NOISE_DEVIATION


@cache
def _get_noise_tile(device: torch.device) -> Tensor:
    return torch.randn((1, 1, *[_NOISE_TILE_SIZE + 1] * 3), generator=torch.Generator().manual_seed(0)).to(device)
