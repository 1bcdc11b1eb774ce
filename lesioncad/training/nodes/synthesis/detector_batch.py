"""Training batches for the candidate detector."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d

from lesioncad.training.compilation import compile_on_gpu
from lesioncad.training.nodes.data.shard_format import PointKind
from lesioncad.training.nodes.synthesis.acquisition import augment_acquisition
from lesioncad.training.nodes.synthesis.lesions import create_lesions
from lesioncad.training.nodes.synthesis.placement import (
    sample_grid,
    sample_nearby_sites,
    sample_truncation_direction,
    truncate_scan,
)
from lesioncad.training.nodes.synthesis.random_values import (
    get_constant,
    sample_flags,
    sample_index,
    sample_normal,
    sample_uniform,
)
from lesioncad.training.nodes.synthesis.rendering import render_lesions
from lesioncad.training.nodes.synthesis.scan_store import ScanStore
from lesioncad.training.nodes.synthesis.tubes import create_tubes

_SCATTERED_SLOTS, _CLUSTERED_SLOTS = 3, 2


@dataclass(frozen=True)
class DetectorBatch:
    """All but `hu` are at half its resolution, as the detector's output is."""

    hu: Tensor
    heatmap: Tensor  # peaks at the centroids of enlarged nodes
    heatmap_weight: Tensor
    mask: Tensor  # of enlarged nodes
    mask_weight: Tensor
    diameter_mm: Tensor  # of the nearest node
    diameter_weight: Tensor


class _AnnotationMaps(NamedTuple):
    """The scan's own nodes, and the loss weight of its tissue."""

    peak: Tensor  # at nodes of any size
    heatmap: Tensor
    diameter_mm: Tensor
    weight: Tensor
    is_near_node: Tensor


def sample_detector_batch(
    store: ScanStore, batch_size: int, shape: tuple[int, ...], spacing_mm: tuple[float, ...]
) -> DetectorBatch:
    scan, center = _sample_centers(store, batch_size)
    zoom = sample_uniform(scan, -0.17, 0.17).exp()  # scan millimetres per patch millimetre
    spacing = get_constant(spacing_mm, scan.device) * zoom[:, None]

    anchors = center[:, None].expand(-1, _SCATTERED_SLOTS, -1)
    group, seed = sample_nearby_sites(store, scan, anchors, torch.full_like(anchors[..., 0], 55))
    neighbors = seed[:, :1].expand(-1, _CLUSTERED_SLOTS, -1)
    near_group, near_seed = sample_nearby_sites(store, scan, neighbors, sample_uniform(neighbors[..., 0], 12, 26))
    lesions = create_lesions(store, scan, torch.cat([group, near_group], 1), torch.cat([seed, near_seed], 1), 0.08)
    is_active = sample_uniform(lesions.hu, 0, 1) < sample_uniform(scan, 0.3, 1.4)[:, None]

    grid = sample_grid(center, shape, spacing, 20, sample_uniform(scan, 0, 3.5))
    direction = sample_truncation_direction(scan, 0.15)
    end_z = lesions.centroid[:, 0, 2] + direction * sample_uniform(scan, -0.1, 0.7) * lesions.diameter_mm[:, 0]
    position = truncate_scan(grid, store.extent[scan, 2], end_z, direction)
    # The last slot holds either a lesion or a tube.
    tubes = create_tubes(near_seed[:, -1], near_group[:, -1], store.soft_tissue_hu[scan], sample_flags(scan, 0.5))
    is_active[:, -1] &= ~tubes.is_active
    rendering = render_lesions(store, scan, position, lesions, is_active, tubes)
    hu = augment_acquisition(rendering.hu, torch.full_like(zoom, spacing_mm[2]))

    opacity, distance = (
        _downsample(torch.stack(maps, 1)) for maps in (rendering.opacities, rendering.centroid_distances)
    )
    short_axis, diameter, is_node, is_visible = (
        values[..., None, None, None]
        for values in (lesions.short_axis_mm, lesions.diameter_mm, lesions.is_node, lesions.is_visible)
    )
    zoom = zoom.reshape(-1, 1, 1, 1, 1)
    enlargement, node_mask = _compute_enlargement(short_axis / zoom), opacity * is_node
    peaks = (2 * node_mask).clamp(max=1) * _compute_peak(distance, diameter)
    # The centroid of a node that encases a vessel may lie outside it.
    peaks = peaks / peaks.amax((2, 3, 4), keepdim=True).clamp(0.4)
    visibility = 1 - (3 * node_mask * ~is_visible).sum(1).clamp(max=1)
    # A bulky node has many voxels, but is to count little more than a small one.
    visibility = visibility * (1 - (node_mask * (1 - (18 / diameter).clamp(max=1) ** 2)).sum(1)).clamp(0)

    background = _downsample(rendering.background_fraction[:, None])[:, 0]
    background_position = _downsample(rendering.background_position.permute(0, 4, 1, 2, 3)).permute(0, 2, 3, 4, 1)
    real = _rasterize_points(store, scan, background_position, zoom.flatten())
    simulated_peak, real_peak = peaks.sum(1), background * real.peak
    diameter_sum = (peaks * diameter).sum(1) + real_peak * real.diameter_mm
    return DetectorBatch(
        hu=hu,
        heatmap=torch.maximum((peaks * enlargement).amax(1), background * real.heatmap),
        heatmap_weight=visibility * (1 - background + background * real.weight),
        mask=(node_mask * enlargement).sum(1).clamp(max=1),
        mask_weight=visibility * (1 - background + background * real.weight * ~real.is_near_node),
        diameter_mm=(diameter_sum / (simulated_peak + real_peak + 1e-6) / zoom[:, 0]).clamp(3),
        diameter_weight=visibility * (simulated_peak + real_peak),
    )


def _sample_centers(store: ScanStore, count: int) -> tuple[Tensor, Tensor]:
    """Return scan indices and positions: at simulation sites, at annotations, or anywhere in a scan."""
    scan, _, center = store.sample_sites(count)
    choice = sample_uniform(scan, 0, 1)
    anywhere = store.extent[scan] * sample_uniform(center, 0.1, 0.9)
    center = torch.where((choice < 0.22)[:, None], anywhere, center)

    kind = store.points[..., 4]
    weight = ((kind == PointKind.NEGATIVE) + 3 * (kind == PointKind.NODE)) * store.scan_weight[:, None]
    row = sample_index(weight.flatten().expand(count, -1))
    at_point = (choice > 0.72) & weight.any()
    scan = torch.where(at_point, row // kind.shape[1], scan)
    center = torch.where(at_point[:, None], store.points.flatten(0, 1)[row, :3], center)
    center = center + sample_normal(center, 14) * sample_flags(center, 0.9)
    return scan, torch.minimum(center.clamp(0), store.extent[scan])


def _rasterize_points(store: ScanStore, scan: Tensor, position: Tensor, zoom: Tensor) -> _AnnotationMaps:
    points = store.points[scan]
    distance = torch.cdist(position.flatten(1, 3), points[..., :3])
    maps = _reduce_distances(distance, points, zoom, store.is_fully_annotated[scan])
    return _AnnotationMaps(*(values.reshape(position.shape[:-1]) for values in maps))


@compile_on_gpu
def _reduce_distances(distance: Tensor, points: Tensor, zoom: Tensor, is_fully_annotated: Tensor) -> tuple[Tensor, ...]:
    """Return the fields of _AnnotationMaps from `distance` [batch, voxel, point]."""
    short_axis, kind = points[:, None, :, 3], points[:, None, :, 4]
    is_node = kind == PointKind.NODE
    peaks = _compute_peak(distance, 1.2 * short_axis) * is_node
    peak, heatmap = peaks.amax(-1), (peaks * _compute_enlargement(short_axis / zoom[:, None, None])).amax(-1)
    diameter_mm = (peaks * 1.2 * short_axis).sum(-1) / (peaks.sum(-1) + 1e-6)
    is_near = ((distance < 0.8 * short_axis + 4) & (is_node | (kind == PointKind.IGNORED))).any(-1)
    is_negative = ((distance < 7) & (kind == PointKind.NEGATIVE)).any(-1)
    weight = torch.where(is_negative, 2.0, is_fully_annotated[:, None].float())
    return peak, heatmap, diameter_mm, torch.where(is_near, 1.5 * peak, weight), is_near


def _compute_enlargement(short_axis_mm: Tensor) -> Tensor:
    """Rise from 0 to 1 just under 10 mm, so that a borderline node is still a candidate."""
    return (1.3 * (short_axis_mm - 7.5)).sigmoid()


def _compute_peak(distance_mm: Tensor, diameter_mm: Tensor) -> Tensor:
    return (-0.5 * (distance_mm / (0.25 * diameter_mm).clamp(3.8, 13)) ** 2).exp()


def _downsample(volumes: Tensor) -> Tensor:
    return avg_pool3d(volumes, 2)
