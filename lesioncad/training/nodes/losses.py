"""The losses of the node networks on one batch."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from lesioncad.models.manifest import NetworkSpec
from lesioncad.training.loop import TrainingRun
from lesioncad.training.nodes.synthesis.candidate_batch import CandidateBatch
from lesioncad.training.nodes.synthesis.detector_batch import DetectorBatch
from lesioncad.training.nodes.synthesis.network_inputs import (
    SEGMENTER_SIZE,
    UNIT_DIAMETER_MM,
    apply_windows,
    get_cube_voxel_size,
    sample_patch,
    sample_slab_inputs,
    sample_view,
)
from lesioncad.training.nodes.synthesis.prompts import sample_corrections, sample_first_click
from lesioncad.training.nodes.synthesis.random_values import sample_normal, sample_uniform

_CORRECTED_FRACTION = 0.3  # of a batch, which is segmented again with corrective clicks


def compute_detector_losses(
    network: nn.Module, batch: DetectorBatch, _: NetworkSpec, run: TrainingRun
) -> dict[str, Tensor]:
    axes = [3] if torch.rand(()) < 0.2 else []
    batch = DetectorBatch(**{name: values.flip(axes) for name, values in vars(batch).items()})
    with run.autocast():
        outputs = network(_to_channels_last(apply_windows(_jitter_intensity(batch.hu))))
    logits, log_diameter, mask_logits = (output[:, 0].float() for output in outputs)
    target, scale = batch.heatmap, 0.04 / len(batch.hu)
    # The focal factor keeps the many easy background voxels from outweighing the few that look like nodes.
    weight = batch.heatmap_weight * ((logits.sigmoid() - target).abs().detach() + 0.1) * (1 + 2 * target)
    mask_loss = binary_cross_entropy_with_logits(mask_logits, batch.mask, batch.mask_weight, reduction="sum")
    diameter_error = (log_diameter - (batch.diameter_mm / UNIT_DIAMETER_MM).log()).abs()
    return {
        "heatmap": scale * binary_cross_entropy_with_logits(logits, target, weight, reduction="sum"),
        "mask": 0.12 * scale * mask_loss,
        "diameter": 0.5 * _average(diameter_error, batch.diameter_weight),
    }


def compute_segmenter_losses(
    network: nn.Module, batch: CandidateBatch, spec: NetworkSpec, run: TrainingRun
) -> dict[str, Tensor]:
    """Segment each patch with at most one click, and the worst ones again with corrective clicks in their errors."""
    axes, zoom = sample_view(batch.spacing_mm, 0.85)
    voxel_size = get_cube_voxel_size(spec)
    steps, shape, hu = axes / voxel_size, (SEGMENTER_SIZE,) * 3, _jitter_intensity(batch.hu)
    volume, mask = apply_windows(sample_patch(hu, steps, shape)), sample_patch(batch.mask, steps, shape)
    log_spacing = (batch.spacing_mm * zoom / voxel_size / spec.parameters["unit_spacing_mm"]).log()[:, None]
    slabs, prompts = sample_slab_inputs(hu, steps, spec), sample_first_click(mask, batch.is_click)
    with run.autocast():
        logits, node_logit = network(_to_channels_last(volume), log_spacing, slabs, _to_channels_last(prompts))
    mask_loss = _compute_mask_loss(logits[:, 0].float(), mask)

    priority = (mask_loss.detach() + batch.is_merged) * torch.rand_like(mask_loss) * batch.has_mask
    chosen = priority.topk(max(1, round(_CORRECTED_FRACTION * len(mask)))).indices
    corrections = sample_corrections(logits.detach()[chosen, 0] > 0, mask[chosen] > 0.5)
    prompts = _to_channels_last(torch.maximum(prompts[chosen], corrections))
    with run.autocast():
        corrected, _ = network(_to_channels_last(volume[chosen]), log_spacing[chosen], slabs[chosen], prompts)
    corrected_loss = _compute_mask_loss(corrected[:, 0].float(), mask[chosen], 1 + 6 * corrections.amax(1))
    return {
        "mask": _average(mask_loss, batch.has_mask & ~batch.is_merged),
        "corrected": 0.35 * _average(corrected_loss, batch.has_mask[chosen]),
        "node": 0.2 * _compute_class_loss(node_logit[:, 0], batch),
    }


def compute_classifier_losses(
    network: nn.Module, batch: CandidateBatch, spec: NetworkSpec, run: TrainingRun
) -> dict[str, Tensor]:
    steps = sample_view(batch.spacing_mm, 0.8)[0] / get_cube_voxel_size(spec)
    slabs = sample_slab_inputs(_jitter_intensity(batch.hu), steps, spec)
    with run.autocast():
        return {"node": _compute_class_loss(network(slabs), batch)}


def _to_channels_last(volume: Tensor) -> Tensor:
    return volume.contiguous(memory_format=torch.channels_last_3d)


def _jitter_intensity(hu: Tensor) -> Tensor:
    """Vary an example each time that it is replayed."""
    like = hu[:, :1, :1, :1]
    return hu * sample_uniform(like, 0.9, 1.1) + sample_normal(like, 5)


def _compute_mask_loss(logits: Tensor, mask: Tensor, weight: Tensor | None = None) -> Tensor:
    """Return the Dice loss plus the weighted cross-entropy of each patch."""
    axes, probability = (1, 2, 3), logits.sigmoid()
    dice = (2 * (probability * mask).sum(axes) + 1) / ((probability + mask).sum(axes) + 1)
    return 1 - dice + 6 * binary_cross_entropy_with_logits(logits, mask, weight, reduction="none").mean(axes)


def _compute_class_loss(logit: Tensor, batch: CandidateBatch) -> Tensor:
    """The targets are smoothed, because some pseudo-labels and mined negatives are wrong."""
    target = batch.is_node * 0.97 + 0.015
    return _average(binary_cross_entropy_with_logits(logit.float(), target, reduction="none"), batch.has_class)


def _average(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(1)
