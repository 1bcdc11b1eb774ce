"""Where the patches of a batch, and the lesions in them, lie."""

import math

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from lesioncad.training.nodes.data.shard_format import SiteGroup
from lesioncad.training.nodes.synthesis.random_values import sample_flags, sample_index, sample_normal, sample_uniform
from lesioncad.training.nodes.synthesis.scan_store import ScanStore


def create_grid(center: Tensor, shape: tuple[int, ...], steps: Tensor) -> Tensor:
    """Return the positions [batch, k, j, i, 3] of grids of `shape` whose `steps` [batch, 3, 3] are columns."""
    axes = [torch.arange(size, device=center.device) - (size - 1) / 2 for size in shape]
    index = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1).reshape(-1, 3)
    return (index @ steps.transpose(1, 2) + center[:, None]).reshape(-1, *shape, 3)


def sample_grid(
    center: Tensor, shape: tuple[int, ...], spacing: Tensor, max_degrees: float, deformation_mm: Tensor
) -> Tensor:
    """Return grids of `spacing` [batch, 3] that are rotated about z, stretched, mirrored and elastically deformed."""
    like = center[:, 0]
    angle = sample_uniform(like, -1, 1) * math.radians(max_degrees)
    zero, one = torch.zeros_like(like), torch.ones_like(like)
    shear_x, shear_y = sample_normal(like, 0.08), sample_normal(like, 0.08)
    rotation = torch.stack([angle.cos(), -angle.sin(), shear_x, angle.sin(), angle.cos(), shear_y, zero, zero, one], 1)
    stretch = spacing * sample_normal(spacing, 0.07).exp()
    stretch = stretch * torch.stack([torch.where(sample_flags(like, 0.35), -one, one), one, one], 1)
    field = torch.randn(len(center), 3, 5, 5, 5, device=center.device)
    field = (field - field[:, :, 2:3, 2:3, 2:3]) * deformation_mm.reshape(-1, 1, 1, 1, 1)
    field = interpolate(field, shape, mode="trilinear", align_corners=True).permute(0, 2, 3, 4, 1)
    return create_grid(center, shape, rotation.reshape(-1, 3, 3) * stretch[:, None]) + field


def truncate_scan(position: Tensor, scan_length_mm: Tensor, end_z: Tensor, direction: Tensor) -> Tensor:
    """Repeat the first and last slice, as inference does. A `direction` of 1 or -1 ends the scan early, at `end_z`."""
    low = torch.where(direction < 0, end_z, 0).reshape(-1, 1, 1, 1, 1)
    high = torch.where(direction > 0, end_z, scan_length_mm).reshape(-1, 1, 1, 1, 1)
    return torch.cat([position[..., :2], position[..., 2:].clamp(low, high)], -1)


def sample_truncation_direction(like: Tensor, probability: float) -> Tensor:
    return sample_normal(like).sign() * sample_flags(like, probability)


def sample_nearby_sites(
    store: ScanStore, scan: Tensor, center: Tensor, radius_mm: Tensor, group_factor: Tensor | float = 1
) -> tuple[Tensor, Tensor]:
    """Return the SiteGroup and position of a site within about `radius_mm` [batch, slot] of each `center`.

    `center` is [batch, slot, 3]. Where no site is that near, the position is a distant one.
    """
    sites = store.sites[scan].flatten(1, 2)
    weight = (store.group_weight[scan] * group_factor).repeat_interleave(store.sites.shape[2], 1)[:, None]
    distance = torch.cdist(center, sites) / radius_mm[..., None]
    choice = sample_index(weight * (1e-6 + (-(distance**4)).exp() * (distance * radius_mm[..., None] > 4)))
    group = choice // store.sites.shape[2]
    position = sites.gather(1, choice[..., None].expand(-1, -1, 3))
    return group.clamp(max=len(SiteGroup) - 1), position + sample_normal(position, 0.8)
