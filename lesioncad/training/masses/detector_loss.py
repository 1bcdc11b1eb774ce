"""The detector's batches and losses. A patch covers most of a breast."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.training.mammo.sampling import (
    BatchRandom,
    compute_weighted_mean,
    create_grid,
    create_offsets,
    dilate_mask,
    draw_anchors,
    draw_axes,
    draw_indices,
    pool_top_logits,
    transform_to_patch,
)
from lesioncad.training.masses import labels
from lesioncad.training.masses.augmentation import augment_intensity, superpose_tissue
from lesioncad.training.masses.networks import HEATMAP_STRIDE
from lesioncad.training.masses.simulation import draw_visibility, insert_devices, insert_masses
from lesioncad.training.masses.training_data import MassData

FALSE_POSITIVES_PER_PATCH = 2
_MIN_STEP, _MAX_STEP = 0.8, 1.75
_TRUNCATION_PROBABILITY = 0.12
_CALCIFICATION_WEIGHT = 0.3  # as background: these regions often hold a density without an outline


@dataclass(frozen=True)
class DetectorBatch:
    patches: Tensor
    image_indices: Tensor
    points: Tensor  # (N, cells, cells, 2): each output cell's position in its image
    masses: Tensor  # (N, slots, 3): center and radius in the patch; the radius is 0 in an unused slot
    label_maps: Tensor  # (N, 1, cells, cells), coded as in `labels`
    visibility: Tensor  # (N, 1, cells, cells): 0 where a synthetic border or device hides the tissue


class FalsePositives(NamedTuple):
    image_indices: Tensor
    points: Tensor
    weights: Tensor  # 0 where a patch had too few background cells


def draw_detector_batch(data: MassData, count: int, size: int, pixel_mm: float) -> DetectorBatch:
    """Draw `count` patches. The first sixth get a synthetic mass, and the last sixteenth a device."""
    indices = draw_indices(data.image_weights, count)
    scalar, vector = BatchRandom(indices, ()), BatchRandom(indices, (2,))
    steps = scalar.draw_log_uniform(_MIN_STEP, _MAX_STEP)
    axes, anchors, slots = draw_axes(steps), draw_anchors(data.anchors, indices), data.mass_slots[indices]
    focus = torch.where(slots[:, 0, 2:] > 0, slots[:, 0, :2], anchors)
    centers = torch.lerp(focus, data.image_sizes[indices] / 2, scalar.draw_uniform(0.2, 0.8)[:, None])
    centers = centers + vector.draw_normal(size / 10)
    patches = data.sample_images(indices, create_grid(centers, axes, size))
    points = create_grid(centers, axes, size, HEATMAP_STRIDE)
    label_maps = data.sample_labels(indices, points)

    patch_anchors = transform_to_patch(anchors[:, None], centers, axes)[:, 0]
    radii_mm = scalar.draw_log_uniform(3.5, 42)
    radii = radii_mm / pixel_mm / steps
    simulated = slice(0, count // 6)
    radii[simulated.stop :] = 0
    if simulated.stop:
        arguments = patches[simulated], patch_anchors[simulated], radii[simulated], radii_mm[simulated]
        patches[simulated], coverage = insert_masses(*arguments)
        label_maps[simulated].masked_fill_(_pool_cells(coverage) > 0.5, labels.LESION | labels.UNKNOWN_PATHOLOGY)
    real = torch.cat([transform_to_patch(slots[..., :2], centers, axes), slots[..., 2:] / steps[:, None, None]], 2)
    masses = torch.cat([real, torch.cat([patch_anchors, radii[:, None]], 1)[:, None]], 1)
    patches = superpose_tissue(patches, steps, data)

    patch_focus = transform_to_patch(focus[:, None], centers, axes)[:, 0]
    visibility = draw_visibility(patches, patch_focus, real[:, 0, 2], _TRUNCATION_PROBABILITY)
    patches = patches * visibility
    visibility = _pool_cells(visibility)
    label_maps.masked_fill_(visibility < 0.5, labels.AIR)
    if count >= 16:
        devices = slice(count - count // 16, count)
        device_radii = scalar.draw_log_uniform(1.5, 50) / pixel_mm / steps
        patches[devices], coverage = insert_devices(patches[devices], patch_anchors[devices], device_radii[devices])
        visibility[devices] *= 1 - _pool_cells(coverage)
        label_maps[devices].masked_fill_(_pool_cells(coverage) > 0.5, labels.GLAND)
    return DetectorBatch(augment_intensity(patches), indices, points, masses, label_maps, visibility)


def compute_heatmap_losses(logits: Tensor, batch: DetectorBatch) -> tuple[dict[str, Tensor], FalsePositives]:
    """Return a focal loss on all cells and a loss on the peaks that become candidates, and the false positives."""
    offsets = create_offsets(batch.patches.shape[-1], HEATMAP_STRIDE, logits.device)
    x, y, radii = batch.masses[..., None, None].unbind(2)
    squared = (offsets - x) ** 2 + (offsets[:, None] - y) ** 2
    is_used = radii > 0
    is_tissue = (batch.label_maps & labels.TISSUE_BITS) != labels.AIR
    shown = batch.visibility * is_tissue

    def compute_gaussian(fraction: float, min_cells: float) -> Tensor:
        return (-squared / (2 * (fraction * radii).clamp(min=min_cells * HEATMAP_STRIDE) ** 2)).exp() * is_used

    core = compute_gaussian(0.22, 0.45) * shown
    is_shown = (core.amax((2, 3)) > 0.25).float()
    positive = (core / core.sum((2, 3), keepdim=True).clamp(min=1e-6) * is_shown[..., None, None]).sum(1, keepdim=True)
    is_ignored = dilate_mask(batch.label_maps & labels.OTHER_LESION, 1) > 0
    background = ~is_ignored * torch.where(batch.label_maps & labels.CALCIFICATIONS > 0, _CALCIFICATION_WEIGHT, 1)
    negative = background * ((1 - compute_gaussian(0.55, 0.6) * batch.visibility) ** 4).prod(1, keepdim=True)
    probability = logits.sigmoid()
    focal = positive * (1 - probability) * functional.softplus(-logits)
    focal = focal + 0.25 * negative * probability**2 * functional.softplus(logits)

    is_central = (squared < (0.6 * radii).clamp(min=HEATMAP_STRIDE) ** 2) & (shown > 0.25)
    mass_peaks = logits.masked_fill(~is_central, -20).amax((2, 3))
    is_near_mass = ((squared < (1.2 * radii + HEATMAP_STRIDE) ** 2) & is_used).any(1, keepdim=True)
    is_peak = logits >= functional.max_pool2d(logits, 5, 1, 2)
    is_false = is_peak & is_tissue & (background == 1) & ~is_near_mass
    false_peaks, cells = logits.masked_fill(~is_false, -20).flatten(1).topk(FALSE_POSITIVES_PER_PATCH)
    peaks = (is_shown * functional.softplus(-mass_peaks)).sum() + functional.softplus(false_peaks).sum()

    points = batch.points.flatten(1, 2).gather(1, cells[..., None].expand(-1, -1, 2)).flatten(0, 1)
    image_indices = batch.image_indices[:, None].expand_as(cells).flatten()
    losses = {"heatmap": focal.sum() / len(logits), "peaks": 0.4 * peaks / len(logits)}
    return losses, FalsePositives(image_indices, points, (false_peaks.detach() > -20).float().flatten())


def compute_malignancy_loss(logits: Tensor, batch: DetectorBatch) -> Tensor:
    """Return a multiple-instance loss: some cell of a malignant region is high, and all cells elsewhere are low."""
    is_malignant = batch.label_maps & labels.MALIGNANT > 0
    is_benign = dilate_mask(batch.label_maps & (labels.MALIGNANT | labels.UNKNOWN_PATHOLOGY), 3) == 0
    positive = functional.softplus(-pool_top_logits(logits, is_malignant, 4)) * is_malignant.flatten(1).any(1)
    negative = functional.softplus(pool_top_logits(logits, is_benign, 4)) * is_benign.flatten(1).any(1)
    return (positive + negative).mean()


def compute_tissue_loss(logits: Tensor, batch: DetectorBatch) -> Tensor:
    """Return the cross-entropy of the tissue classes, where a label may allow several of them."""
    tissue = batch.label_maps & labels.TISSUE_BITS
    classes = torch.arange(len(labels.TISSUE_CLASSES), device=logits.device)[:, None, None]
    is_parenchyma = (classes == labels.FAT) | (classes == labels.GLAND)
    is_allowed = (
        (tissue == classes) | (tissue == labels.UNKNOWN_TISSUE) | (tissue == labels.FAT_OR_GLAND) & is_parenchyma
    )
    losses = -logits.log_softmax(1).masked_fill(~is_allowed, -1e4).logsumexp(1, keepdim=True)
    return compute_weighted_mean(losses, 0.1 + (tissue != labels.AIR) + 3 * (tissue == labels.LESION))


def compute_density_loss(logits: Tensor, batch: DetectorBatch, densities: Tensor) -> Tensor:
    """Return the cross-entropy of the density logits, averaged over the breast."""
    is_tissue = (batch.label_maps & labels.TISSUE_BITS) != labels.AIR
    pooled = (logits * is_tissue).sum((2, 3)) / is_tissue.sum((2, 3)).clamp(min=1)
    losses = functional.cross_entropy(pooled, densities.clamp(min=0), reduction="none", label_smoothing=0.05)
    return compute_weighted_mean(losses, (densities >= 0).float())


def _pool_cells(pixels: Tensor) -> Tensor:
    return functional.avg_pool2d(pixels, HEATMAP_STRIDE)
