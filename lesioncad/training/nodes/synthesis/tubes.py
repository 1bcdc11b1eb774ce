"""Simulated vessels and bowel loops. They add negatives that differ from a node only in being tubes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lesioncad.training.compilation import compile_on_gpu
from lesioncad.training.nodes.data.shard_format import SiteGroup
from lesioncad.training.nodes.synthesis.random_values import (
    expand_to_volume,
    sample_flags,
    sample_normal,
    sample_uniform,
)


@dataclass(frozen=True)
class Tubes:
    """One parabolic tube for each patch of a batch."""

    point: Tensor
    direction: Tensor
    curvature: Tensor  # a vector normal to `direction`, in 1/mm
    radius_mm: Tensor
    wall_hu: Tensor
    lumen_hu: Tensor
    is_active: Tensor


def create_tubes(point: Tensor, group: Tensor, soft_tissue_hu: Tensor, is_active: Tensor) -> Tubes:
    """Pass a tube through each `point` [batch, 3] whose SiteGroup `group` has room for one."""
    is_abdominal = (group >= SiteGroup.RETROPERITONEUM) & (group <= SiteGroup.PELVIS)
    is_bowel = is_abdominal & sample_flags(group, 0.6)
    direction = sample_normal(point)
    direction = normalize(torch.cat([direction[:, :2], direction[:, 2:] * 2], 1))
    radius = torch.where(is_bowel, sample_uniform(group, 5, 15), sample_uniform(group, 2.5, 8))
    curvature = normalize(torch.linalg.cross(direction, sample_normal(point)))
    wall_hu = soft_tissue_hu * torch.where(is_bowel, sample_uniform(group, 0.7, 1.6), sample_uniform(group, 0.7, 2.2))
    lumen_hu = torch.where(is_bowel & sample_flags(group, 0.7), sample_uniform(group, -5, 30), wall_hu)
    is_active = is_active & (is_abdominal | (group == SiteGroup.AXILLA) | (group == SiteGroup.OTHER_FAT))
    curvature = curvature * sample_uniform(group, 0, 0.05)[:, None]
    return Tubes(point, direction, curvature, radius, wall_hu, lumen_hu, is_active)


@compile_on_gpu
def render_tubes(hu: Tensor, position: Tensor, tubes: Tubes, noise: Tensor, texture: Tensor) -> Tensor:
    """Return `hu` with `tubes` in place of fat and soft tissue. `noise` is in HU, and `texture` has unit variance."""
    offset = position - expand_to_volume(tubes.point)
    direction, curvature = expand_to_volume(tubes.direction), expand_to_volume(tubes.curvature)
    along = (offset * direction).sum(-1, keepdim=True)
    tangent = normalize(direction + curvature * along, dim=-1)
    offset = offset - direction * along - curvature * along**2 / 2
    distance = (offset - tangent * (offset * tangent).sum(-1, keepdim=True)).norm(dim=-1)
    depth = expand_to_volume(tubes.radius_mm) * (1 + 0.05 * texture) - distance
    opacity = (1.6 * depth).sigmoid() * expand_to_volume(tubes.is_active) * (hu > -250) * (hu < 250)
    values = expand_to_volume(tubes.wall_hu).lerp(expand_to_volume(tubes.lumen_hu), (1.6 * (depth - 2.8)).sigmoid())
    return hu.lerp(values + noise, opacity)
