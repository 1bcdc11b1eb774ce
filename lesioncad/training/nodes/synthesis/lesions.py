"""Simulated lesions: star-convex shapes that mold to the anatomy around their seed.

A lesion is two radii for each direction from its seed. It replaces the tissue inside `consumed_radius`, and pushes the
tissue beyond that out to `radius`. Rays from the seed find the vessels, airways and bone that resist it. An encasing
lesion pushes nothing, and grows around the enhanced vessels and bone in its way, so it need not be star-convex.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from lesioncad.training.nodes.data.shard_format import AIRWAY_LABEL, SiteGroup
from lesioncad.training.nodes.synthesis.random_values import (
    sample_flags,
    sample_normal,
    sample_quantiles,
    sample_uniform,
)
from lesioncad.training.nodes.synthesis.scan_store import ScanStore

SPHERE_SHAPE = (17, 33)
"""Polar angles from 0 to pi by azimuths from -pi to pi, both ends included."""

# The inner quantiles are those of the NIH CT Lymph Nodes set; the ends reach to normal and to bulky nodes.
_SHORT_AXIS_MM = (0, 0.14, 0.2, 0.38, 0.55, 0.72, 0.87, 0.96, 1), (4.5, 8, 9.5, 11.3, 13.7, 17.5, 26, 40, 58)
_LESION_SHORT_AXIS_MM = (0, 0.4, 0.7, 0.93, 1), (4, 10, 19, 38, 65)
_LEVELS = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)
_LONG_TO_SHORT = (1.0, 1.08, 1.2, 1.38, 1.62, 2.2, 2.8)
_HEIGHT_TO_SHORT = (0.6, 0.75, 1.0, 1.3, 1.75, 2.5, 3.0)
_MAX_AXIS_MM = 110
_ENCASING_PROBABILITY = 0.45  # of a node in an enhanced scan
_RAY_STEPS = 14
_MAX_SPREAD = 1.45  # of the radii in free directions, to make up for the blocked ones


@dataclass(frozen=True)
class Lesions:
    """Each tensor starts with the axes [batch, slot]. A lesion in an earlier slot covers and displaces later ones."""

    seed: Tensor
    radii: Tensor  # [batch, slot, 2, *SPHERE_SHAPE]: the radius and the consumed radius
    group: Tensor
    is_node: Tensor
    is_visible: Tensor  # whether enough of its surface borders on tissue of another density
    hu: Tensor
    encased_hu: Tensor  # tissue denser than this stays visible inside it
    centroid: Tensor
    short_axis_mm: Tensor
    diameter_mm: Tensor  # of a ball of equal volume
    extent_mm: Tensor  # the longest side of its bounding box


def create_lesions(store: ScanStore, scan: Tensor, group: Tensor, seed: Tensor, fat_probability: float = 0) -> Lesions:
    """Grow a lesion from each `seed` [batch, slot, 3], of the type that its SiteGroup `group` calls for.

    With `fat_probability`, a node is made of fat instead, so that displacement alone is no sign of a node.
    """
    directions, solid_angle = _get_sphere(seed.device)
    in_lung, in_organ = group == SiteGroup.LUNG, group == SiteGroup.ORGAN
    is_nodal = ~(in_lung | in_organ)
    free_radius = _sample_free_shape(is_nodal, in_lung)

    steps = torch.linspace(1 / _RAY_STEPS, 1, _RAY_STEPS, device=seed.device)
    distance = _MAX_SPREAD * free_radius[..., None] * steps
    ray_points = seed[:, :, None, None] + distance[..., None] * directions[:, None]
    ray_hu = store.sample_hu(scan, ray_points)
    is_rigid = (ray_hu > 320) | (store.sample_labels(scan, ray_points) == AIRWAY_LABEL)
    is_soft = is_rigid | ((ray_hu > 8) & ~in_organ[..., None, None])
    soft_distance, rigid_distance = (
        (torch.where(is_barrier & (distance > 1.5), distance, 1e3).amin(-1) - distance[..., 0] / 2)
        for is_barrier in (is_soft, is_rigid)
    )
    is_fat = is_nodal & sample_flags(group, fat_probability)
    is_encasing = is_nodal & ~is_fat & store.is_enhanced[scan, None] & sample_flags(group, _ENCASING_PROBABILITY)
    compliance = sample_uniform(group, 0.06, 1)[..., None] ** 1.5
    compliance = torch.where(is_encasing[..., None], 0.25 + 0.75 * compliance, compliance)
    rigid_compliance = torch.where(is_encasing, 0.04, 0.25)[..., None]

    def mold(radius: Tensor) -> Tensor:
        yielded = torch.minimum(soft_distance.lerp(radius, compliance), rigid_distance.lerp(radius, rigid_compliance))
        return _smooth(torch.minimum(radius, yielded).clamp(1.5).log(), 0.17).exp()

    spread = ((free_radius**3 @ solid_angle) / (mold(free_radius) ** 3 @ solid_angle)) ** (1 / 3)
    radius = mold(free_radius * spread.clamp(1, _MAX_SPREAD)[..., None])
    spicule_amplitude = (in_lung * sample_uniform(group, -0.1, 0.2).clamp(0))[..., None]
    radius = radius * (spicule_amplitude * _sample_sphere_noise(group, 0.09)).exp()
    # Consuming less than all the fat before a neighbor leaves a fat plane between the two.
    consumed = _smooth(torch.minimum(radius, soft_distance + 0.5), 0.22)
    consumed = (consumed * sample_uniform(group, 0.7, 1.25)[..., None]).clamp(0.45 * radius, radius)
    consumed = torch.where((sample_flags(group, 0.15) | ~is_nodal | is_encasing)[..., None], radius, consumed)

    hu = _sample_density(store.soft_tissue_hu[scan, None], ray_hu[..., :4].mean((2, 3)), in_lung, in_organ)
    hu = torch.where(is_fat, sample_uniform(hu, -115, -65), hu)
    encased_hu = torch.where(is_encasing, (hu + 45).clamp(95), 1e4)
    rim_hu = store.sample_hu(scan, seed[:, :, None] + (consumed + 2)[..., None] * directions)
    contrast_fraction = ((rim_hu - hu[..., None]).abs() > 25).float() @ solid_angle
    return Lesions(
        seed,
        torch.stack([radius, consumed], 2).unflatten(-1, SPHERE_SHAPE),
        group,
        is_nodal & ~is_fat,
        (contrast_fraction > 0.4) | in_organ,
        hu,
        encased_hu,
        *_measure_shape(seed, radius, distance, ray_hu < encased_hu[..., None, None]),
    )


def _sample_free_shape(is_nodal: Tensor, in_lung: Tensor) -> Tensor:
    """Return the radii [batch, slot, direction] of lobulated ellipsoids, before any molding."""
    short = torch.where(
        is_nodal, sample_quantiles(is_nodal, *_SHORT_AXIS_MM), sample_quantiles(is_nodal, *_LESION_SHORT_AXIS_MM)
    )
    short = torch.where(is_nodal | in_lung, short, short + 3)
    roundness = torch.where(is_nodal, 1.0, 0.5)
    long, height = (
        short * sample_quantiles(short, _LEVELS, ratios) ** roundness for ratios in (_LONG_TO_SHORT, _HEIGHT_TO_SHORT)
    )
    x, y, z = _get_sphere(short.device)[0].unbind(-1)
    angle, tilt_x, tilt_y = (
        value[..., None]
        for value in (sample_uniform(short, 0, math.pi), sample_normal(short, 0.22), sample_normal(short, 0.22))
    )
    along = x * angle.cos() + y * angle.sin() - tilt_x * z
    across = y * angle.cos() - x * angle.sin() - tilt_y * z
    axes = torch.stack([long, short, height], -1).clamp(max=_MAX_AXIS_MM)[:, :, None]
    radius = 0.5 / (torch.stack([along, across, z.expand_as(along)], -1) / axes).norm(dim=-1)
    lobes = sample_uniform(short, 0.02, 0.16)[..., None] * _sample_sphere_noise(short, 0.45)
    lobules = (sample_uniform(short, 0, 1) ** 2 * 0.13)[..., None] * _sample_sphere_noise(short, 0.2)
    return radius * (lobes + lobules).exp()


def _sample_density(soft_tissue_hu: Tensor, local_hu: Tensor, in_lung: Tensor, in_organ: Tensor) -> Tensor:
    """Return each lesion's HU. The nodes of one patch enhance alike, mostly along with the scan's soft tissue."""
    follows_scan = soft_tissue_hu * sample_uniform(soft_tissue_hu, 0.5, 1.45)
    patient_hu = torch.where(sample_flags(soft_tissue_hu, 0.75), follows_scan, sample_uniform(soft_tissue_hu, 22, 95))
    hu = (patient_hu + sample_normal(local_hu, 7)).clamp(12, 135)
    hu = torch.where(in_lung & sample_flags(hu, 0.25), sample_uniform(hu, -620, 0), hu)  # subsolid nodules
    offset = sample_uniform(hu, 24, 85) * torch.where(sample_flags(hu, 0.8), -1, 1)
    return torch.where(in_organ, (local_hu + offset).clamp(-5), hu)


def _measure_shape(
    seed: Tensor, radius: Tensor, distance: Tensor, is_filled: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the centroid, the axial short axis from the second moments, the diameter and the extent.

    `is_filled` says whether the lesion replaces the tissue of each ray up to its sample at `distance`.
    """
    directions, solid_angle = _get_sphere(seed.device)
    edges = torch.minimum(
        torch.cat([0 * distance[..., :1], distance[..., :-1], radius[..., None]], -1), radius[..., None]
    )
    volume_moment, first_moment, second_moment = (
        ((edges**power).diff() * (is_filled + 1e-3)).sum(-1) * solid_angle / power for power in (3, 4, 5)
    )
    volume = volume_moment.sum(-1)  # per steradian
    offset = first_moment @ directions / volume[..., None]
    x, y = directions[:, 0], directions[:, 1]
    xx, yy, xy = (second_moment @ torch.stack([x * x, y * y, x * y], 1) / volume[..., None]).unbind(-1)
    xx, yy, xy = xx - offset[..., 0] ** 2, yy - offset[..., 1] ** 2, xy - offset[..., 0] * offset[..., 1]
    min_variance = (xx + yy) / 2 - (((xx - yy) / 2) ** 2 + xy**2).sqrt()
    surface = radius[..., None] * directions
    extent = (surface.amax(2) - surface.amin(2)).amax(-1)
    return seed + offset, 2 * (5 * min_variance.clamp(0.01)).sqrt(), 2 * (3 * volume) ** (1 / 3), extent


@cache
def _get_sphere(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the unit vectors of SPHERE_SHAPE, flattened, and their solid angles, which sum to 1."""
    polar, azimuth = torch.meshgrid(
        torch.linspace(0, math.pi, SPHERE_SHAPE[0]), torch.linspace(-math.pi, math.pi, SPHERE_SHAPE[1]), indexing="ij"
    )
    directions = torch.stack([polar.sin() * azimuth.cos(), polar.sin() * azimuth.sin(), polar.cos()], -1)
    solid_angle = polar.sin().clamp(0.025)
    solid_angle[:, [0, -1]] /= 2  # the two ends are one meridian
    return directions.reshape(-1, 3).to(device), (solid_angle / solid_angle.sum()).flatten().to(device)


@cache
def _get_smoothing_matrix(device: torch.device, sigma_radians: float) -> Tensor:
    directions, solid_angle = _get_sphere(device)
    kernel = ((directions @ directions.T - 1) / sigma_radians**2).exp() * solid_angle[:, None]
    return kernel / kernel.sum(0)


def _smooth(values: Tensor, sigma_radians: float) -> Tensor:
    return values @ _get_smoothing_matrix(values.device, sigma_radians)


def _sample_sphere_noise(like: Tensor, sigma_radians: float) -> Tensor:
    """Return smooth noise of unit variance in each direction."""
    matrix = _get_smoothing_matrix(like.device, sigma_radians)
    return torch.randn(*like.shape, len(matrix), device=like.device) @ matrix / matrix.norm(dim=0)
