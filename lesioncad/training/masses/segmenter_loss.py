"""The segmenter's batches and losses: masses off center and at the wrong scale, and the detector's false positives."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.training.mammo.sampling import (
    BatchRandom,
    blur_box,
    compute_weighted_mean,
    create_grid,
    draw_anchors,
    draw_axes,
    draw_indices,
    transform_to_patch,
)
from lesioncad.training.masses.augmentation import augment_intensity, superpose_tissue
from lesioncad.training.masses.detector_loss import FalsePositives
from lesioncad.training.masses.networks import MASK_STRIDE, PATCH_SIZE, PROMPT_DECAY
from lesioncad.training.masses.simulation import draw_visibility, insert_devices, insert_masses
from lesioncad.training.masses.training_data import MassData

_INITIAL_VIEW_PROBABILITY = 0.25
_CENTER_DEVIATION = 0.2  # radii, in a refined view; twice that in the initial view
_MAX_RESCALING = 1.5
_TRUNCATION_PROBABILITY = 0.1
_LOOSE_WEIGHT = 0.15  # of a loose mask as the target of the precise channel
_MAX_PROMPTS = 3


@dataclass(frozen=True)
class SegmenterBatch:
    """The masses come first, and then the false positives."""

    patches: Tensor
    log_steps: Tensor
    classifier_weights: Tensor
    masks: Tensor  # this and the following fields cover only the masses
    is_precise: Tensor
    is_loose: Tensor
    malignancy: Tensor  # -1 if unknown


def draw_segmenter_batch(
    data: MassData, negatives: FalsePositives, count: int, view: Mapping[str, float], pixel_mm: float
) -> SegmenterBatch:
    """Draw `count` masses, of which the first sixth are synthetic. `view` holds the segmenter's view parameters."""
    size = int(view.get("patch_size", PATCH_SIZE))
    mass_indices = draw_indices(1 + 2 * data.is_precise, count + len(negatives.points))
    scalar, vector = BatchRandom(mass_indices, ()), BatchRandom(mass_indices, (2,))
    simulated, masses, false = slice(0, count // 6), slice(0, count), slice(count, None)
    image_indices, targets = data.mass_images[mass_indices], data.mass_centers[mass_indices]
    radii = data.mass_radii[mass_indices]  # a false positive is viewed at the scale of a random real mass
    image_indices[false], targets[false] = negatives.image_indices, negatives.points
    targets[simulated] = draw_anchors(data.anchors, image_indices[simulated])
    radii[simulated] = scalar.draw_log_uniform(3, 42)[simulated] / pixel_mm

    is_initial = scalar.draw_bernoulli(_INITIAL_VIEW_PROBABILITY)
    is_initial[false] = 0
    diameters_mm = (2 * radii * pixel_mm).clamp(view["min_diameter_mm"], view["max_diameter_mm"])
    views_mm = torch.where(is_initial > 0, view["initial_view_mm"], diameters_mm * view["view_in_diameters"])
    steps = views_mm / pixel_mm / size * scalar.draw_log_uniform(1 / _MAX_RESCALING, _MAX_RESCALING)
    jitter = (vector.draw_normal(_CENTER_DEVIATION) * (1 + is_initial[:, None])).clamp(-0.75, 0.75)
    centers, axes = targets + jitter * radii[:, None], draw_axes(steps)
    patches = functional.avg_pool2d(data.sample_images(image_indices, create_grid(centers, axes, size, 0.5)), 2)
    masks = data.sample_masks(mass_indices[masses], create_grid(centers[masses], axes[masses], size))

    patch_targets, patch_radii = transform_to_patch(targets[:, None], centers, axes)[:, 0], radii / steps
    is_precise, is_loose = data.is_precise[mass_indices[masses]], data.is_loose[mass_indices[masses]]
    malignancy = data.mass_malignancy[mass_indices[masses]]
    if simulated.stop:
        arguments = patches[simulated], patch_targets[simulated], patch_radii[simulated], radii[simulated] * pixel_mm
        patches[simulated], masks[simulated] = insert_masses(*arguments)
        is_precise[simulated], is_loose[simulated], malignancy[simulated] = 1, 0, -1
    patches = superpose_tissue(patches, steps, data)
    if (device_count := len(negatives.points) // 16) > 0:
        devices = slice(-device_count, None)
        patches[devices], _ = insert_devices(patches[devices], patch_targets[devices], patch_radii[devices])
    visibility = draw_visibility(patches, patch_targets, patch_radii, _TRUNCATION_PROBABILITY)
    return SegmenterBatch(
        patches=augment_intensity(patches * visibility),
        log_steps=(steps.log() + scalar.draw_normal(0.08))[:, None],
        classifier_weights=torch.cat([1 - is_initial[masses], negatives.weights]),
        masks=functional.avg_pool2d(masks * visibility[masses], MASK_STRIDE),
        is_precise=is_precise,
        is_loose=is_loose,
        malignancy=malignancy,
    )


def compute_classifier_losses(logits: Tensor, batch: SegmenterBatch) -> dict[str, Tensor]:
    """`logits` is (N, 2): of a mass, and of malignancy. Labels are smoothed, since some masses are not annotated."""
    count = len(batch.masks)
    is_mass = (torch.arange(len(logits), device=logits.device) < count).float()
    mass = functional.binary_cross_entropy_with_logits(logits[:, 0], 0.02 + 0.96 * is_mass, reduction="none")
    targets = 0.05 + 0.9 * batch.malignancy.clamp(min=0)
    malignancy = functional.binary_cross_entropy_with_logits(logits[:count, 1], targets, reduction="none")
    return {
        "classifier": compute_weighted_mean(mass, batch.classifier_weights),
        "pathology": 0.3 * compute_weighted_mean(malignancy, (batch.malignancy >= 0).float()),
    }


def compute_mask_loss(logits: Tensor, batch: SegmenterBatch) -> Tensor:
    """Return Dice plus cross-entropy of the precise channel of `logits`, and of the loose one if it has two."""
    probability = logits.sigmoid()
    dice = (2 * (probability * batch.masks).sum((2, 3)) + 1) / ((probability + batch.masks).sum((2, 3)) + 1)
    entropy = functional.binary_cross_entropy_with_logits(logits, batch.masks.expand_as(logits), reduction="none")
    weights = torch.stack([batch.is_precise + _LOOSE_WEIGHT * batch.is_loose, 0.5 * batch.is_loose], 1)
    return compute_weighted_mean(1 - dice + entropy.mean((2, 3)), weights[:, : logits.shape[1]])


def draw_corrective_prompts(logits: Tensor, masks: Tensor) -> Tensor:
    """Return (N, 2, H, W) include and exclude maps, for one to three points where `logits` (N, 1, H, W) are wrong."""
    errors = ((logits > 0) != (masks > 0.5)).float()
    weights = (errors * blur_box(errors, 5) ** 4).flatten(1)[:, None] + 1e-9
    noise = torch.empty(len(masks), _MAX_PROMPTS, weights.shape[-1], device=masks.device).exponential_()
    cells = (weights / noise).argmax(2)
    is_include = (masks.flatten(1).gather(1, cells) > 0.5)[..., None, None]
    size = masks.shape[-1]
    axis = torch.arange(size, device=masks.device).float()
    distance = torch.hypot(axis - (cells % size)[..., None, None], axis[:, None] - (cells // size)[..., None, None])
    is_kept = BatchRandom(masks, (_MAX_PROMPTS, 1, 1)).draw_bernoulli(0.5)
    is_kept[:, 0] = 1
    maps = (-distance / PROMPT_DECAY).exp() * is_kept
    return torch.stack([(maps * is_include).amax(1), (maps * ~is_include).amax(1)], 1)
