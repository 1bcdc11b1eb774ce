"""Training batches for the segmenter and the classifier: patches that are centered on one object and scaled to it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lesioncad.models.manifest import NetworkSpec
from lesioncad.training.nodes.data.shard_format import PointKind, SiteGroup
from lesioncad.training.nodes.synthesis.acquisition import augment_acquisition
from lesioncad.training.nodes.synthesis.lesions import Lesions, create_lesions
from lesioncad.training.nodes.synthesis.network_inputs import CUBE_SIZE, get_cube_voxel_size
from lesioncad.training.nodes.synthesis.placement import (
    sample_grid,
    sample_nearby_sites,
    sample_truncation_direction,
    truncate_scan,
)
from lesioncad.training.nodes.synthesis.random_values import (
    expand_to_volume,
    get_constant,
    sample_flags,
    sample_index,
    sample_normal,
    sample_uniform,
)
from lesioncad.training.nodes.synthesis.rendering import render_lesions
from lesioncad.training.nodes.synthesis.scan_store import ScanStore
from lesioncad.training.nodes.synthesis.tubes import create_tubes

_NEIGHBOR_SLOTS = 3
# The distance between two centroids over the sum of the radii.
_MATTED_GAP = 0.55  # so deep an overlap looks like one lobulated mass
_TOUCHING_GAP = 1.05


@dataclass(frozen=True)
class CandidateSampling:
    # The fractions of a batch that are centered on annotations of each kind. The rest is simulated.
    node_fraction: float
    lesion_fraction: float
    negative_fraction: float
    simulated_lesion_factor: float  # multiplies the frequency of simulated non-nodal lesions
    tube_fraction: float  # of the simulated patches at sites that have room for a tube
    click_fraction: float = 0  # patches centered on a random point of the object, at the first spacing
    merged_fraction: float = 0  # patches whose mask includes touching neighbors, which only a click can ask for


@dataclass(frozen=True)
class CandidateBatch:
    hu: Tensor
    spacing_mm: Tensor
    mask: Tensor
    has_mask: Tensor
    is_click: Tensor
    is_merged: Tensor
    is_node: Tensor
    has_class: Tensor


def sample_candidate_batch(
    store: ScanStore, batch_size: int, spec: NetworkSpec, sampling: CandidateSampling
) -> CandidateBatch:
    """Return cubes of CUBE_SIZE voxels that cover the patch of the network `spec`."""
    device = store.points.device
    factors = tuple(sampling.simulated_lesion_factor if group >= SiteGroup.LUNG else 1 for group in SiteGroup)
    scan, group, seed = store.sample_sites(batch_size, get_constant(factors, device))
    is_real, real_scan, point = _sample_annotations(store, batch_size, sampling)
    scan, seed = torch.where(is_real, real_scan, scan), torch.where(is_real[:, None], point[:, :3], seed)

    anchors = seed[:, None].expand(-1, _NEIGHBOR_SLOTS, -1)
    near_group, near_seed = sample_nearby_sites(store, scan, anchors, sample_uniform(anchors[..., 0], 9, 32))
    groups, seeds = torch.cat([group[:, None], near_group], 1), torch.cat([seed[:, None], near_seed], 1)
    lesions = create_lesions(store, scan, groups, seeds)
    gap = (lesions.centroid - torch.where(is_real[:, None], seed, lesions.centroid[:, 0])[:, None]).norm(dim=-1)
    is_active = sample_uniform(groups, 0, 1) < sample_uniform(scan, -0.2, 0.9)[:, None]
    is_active &= store.scan_weight[scan, None] > 0
    is_active &= ~is_real[:, None] | (gap > 0.6 * (lesions.extent_mm + point[:, 3:4]))
    # A tube either takes the place of the lesion, or passes beside it in place of the last neighbor.
    choice = sample_uniform(scan, 0, 1)
    is_centered = choice < sampling.tube_fraction
    tube_point = torch.where(is_centered[:, None], seed, near_seed[:, -1])
    tubes = create_tubes(tube_point, group, store.soft_tissue_hu[scan], ~is_real & (is_centered | (choice > 0.75)))
    is_tube = tubes.is_active & is_centered
    is_active[:, 0] = ~is_real
    is_active[:, -1] &= ~tubes.is_active
    is_active &= ~is_tube[:, None]
    relative_gap = 2 * gap / (lesions.diameter_mm + lesions.diameter_mm[:, :1])
    is_neighbor = is_active & (lesions.is_node == lesions.is_node[:, :1]) & ~is_real[:, None]

    is_matted = is_neighbor & (relative_gap < _MATTED_GAP)
    max_gap = torch.where(sample_flags(scan, sampling.merged_fraction), _TOUCHING_GAP, _MATTED_GAP)
    is_member = is_neighbor & (relative_gap < max_gap[:, None])

    centroid, diameter, extent = _measure_union(lesions, is_member)
    diameter = torch.where(is_real, 1.2 * point[:, 3], torch.where(is_tube, 2.8 * tubes.radius_mm, diameter))
    extent = torch.where(is_real, 1.7 * point[:, 3], torch.where(is_tube, 4.5 * tubes.radius_mm, extent))
    centroid = torch.where((is_real | is_tube)[:, None], seed, centroid)
    parameters = spec.parameters
    spacing = torch.maximum(diameter / parameters["voxels_per_diameter"], extent / parameters["voxels_per_extent"])
    spacing = spacing.clamp(*parameters["spacing_range_mm"])
    is_click = sample_flags(scan, sampling.click_fraction)
    if sampling.click_fraction:
        spacing = torch.where(is_click, spec.spacing_mm[0], spacing)
    # The losses zoom in by a mean of 8%.
    spacing = 1.08 * get_cube_voxel_size(spec) * spacing * sample_normal(spacing, 0.17).exp()
    jitter = (diameter * torch.where(is_click, 0.17, 0.07))[:, None]
    center = centroid + sample_normal(centroid).clamp(-2, 2) * jitter

    steps = (spacing * sample_uniform(scan, -0.15, 0.15).exp())[:, None].expand(-1, 3)
    grid = sample_grid(center, (CUBE_SIZE,) * 3, steps, 45, spacing * sample_uniform(scan, 0, 1.8))
    direction = sample_truncation_direction(scan, 0.13)
    end_z = centroid[:, 2] + direction * sample_uniform(scan, 0, 0.7) * diameter
    position = truncate_scan(grid, store.extent[scan, 2], end_z, direction)
    rendering = render_lesions(store, scan, position, lesions, is_active, tubes)

    opacity = torch.stack(rendering.opacities, 1)
    label = point[:, 5, None, None, None]
    real_mask = (store.sample_labels(scan, rendering.background_position) == label) & (label > 0)
    simulated_mask = (opacity * is_member[..., None, None, None]).sum(1)
    # In the lung window, readers outline a nodule further out than half its opacity.
    boundary = expand_to_volume(torch.where(group == SiteGroup.LUNG, 0.35, 0.47))
    mask = torch.where(is_real[:, None, None, None], real_mask, (4 * (simulated_mask - boundary) + 0.5).clamp(0, 1))
    is_visible = lesions.is_visible[:, 0]
    return CandidateBatch(
        hu=augment_acquisition(rendering.hu, spacing),
        spacing_mm=spacing,
        mask=mask,
        has_mask=torch.where(is_real, point[:, 5] > 0, (is_visible | sample_flags(scan, 0.4)) & ~is_tube),
        is_click=is_click,
        is_merged=(is_member & ~is_matted).any(1),
        is_node=torch.where(is_real, point[:, 4] == PointKind.NODE, lesions.is_node[:, 0] & ~is_tube),
        # Without negatives, as in reviews with no rejected finding, a network would learn to call everything a node.
        has_class=(is_real | is_visible) & (store.points[..., 4] == PointKind.NEGATIVE).any(),
    )


def _measure_union(lesions: Lesions, is_member: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return about the centroid, diameter and extent of the union of the slots that `is_member`."""
    volumes = lesions.diameter_mm**3 * (is_member + 1e-6)
    centroid = (volumes[..., None] * lesions.centroid).sum(1) / volumes.sum(1, keepdim=True)
    reach = (lesions.centroid - centroid[:, None]).abs().amax(-1) + lesions.extent_mm / 2
    volume = volumes.amax(1).lerp(volumes.sum(1), 0.6)  # they overlap
    return centroid, volume ** (1 / 3), 2 * (reach * is_member).amax(1)


def _sample_annotations(store: ScanStore, count: int, sampling: CandidateSampling) -> tuple[Tensor, Tensor, Tensor]:
    """Return whether each patch is centered on an annotation, and that annotation's scan and row."""
    rows = store.points.flatten(0, 1)
    fractions = {
        PointKind.NODE: sampling.node_fraction,
        PointKind.LESION: sampling.lesion_fraction,
        PointKind.NEGATIVE: sampling.negative_fraction,
    }
    weight = torch.zeros_like(rows[:, 0])
    for kind, fraction in fractions.items():
        # Enlarged nodes are scarcer than normal ones, and matter more.
        kind_weight = (rows[:, 4] == kind) * (rows[:, 3].clamp(5, 12) if kind == PointKind.NODE else 1)
        weight = weight + fraction * kind_weight / kind_weight.sum().clamp(1)
    choice = sample_index(weight.expand(count, -1))
    return sample_uniform(choice, 0, 1) < weight.sum(), choice // store.points.shape[1], rows[choice]
