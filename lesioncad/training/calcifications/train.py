"""`train` for calcifications. Real regions are weak labels: they say where particles are, not which pixels."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.training.calcifications.batches import RegionBatch, TileData
from lesioncad.training.calcifications.network import PARTICLE_STRIDE, REGION_STRIDE, RegionNetwork
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun, train_network
from lesioncad.training.mammo.sampling import compute_weighted_mean, dilate_mask, pool_top_logits
from lesioncad.training.mammo.shard_images import read_decoded_shards

NETWORK_NAME = "calcifications"

# Some regions show no particle at this resolution, and some background holds a cluster that was not annotated.
_LABEL_NOISE = 0.02
_MIN_REGION_CELLS = 6  # fewer are the rim of a region outside the patch
_BACKGROUND_WEIGHT = 2.0
_BENIGN_WEIGHT = 4.0  # benign regions are rare


def train_networks(
    config: TrainingConfig, shard_directory: Path, run: TrainingRun, names: Sequence[str] = (NETWORK_NAME,)
) -> None:
    """Train from the checkpoint in `run`, if any. There is one network, so `names` selects nothing."""
    if (network_config := config.networks.get(NETWORK_NAME)) is None:
        return  # the config only sets the threshold of its base model
    torch.manual_seed(config.seed)
    network = RegionNetwork().to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    data = TileData(read_decoded_shards(shard_directory, "training"), run.device)

    def compute_batch_losses(_progress: float) -> dict[str, Tensor]:
        batch = data.draw_batch(network_config.batch_size, network_config.options["patch_size"])
        with run.autocast():
            outputs = network(batch.patches)
        return compute_losses(outputs, batch)

    train_network(NETWORK_NAME, network, compute_batch_losses, network_config, run, config.seed)


def compute_losses(outputs: Sequence[Tensor], batch: RegionBatch) -> dict[str, Tensor]:
    """Detection is multiple-instance: some cells of a region are high, and all cells away from it are low."""
    detection, extent, malignancy, particles = outputs
    is_background = dilate_mask(batch.regions, 3) == 0
    has_region = (batch.regions.sum((1, 2, 3)) >= _MIN_REGION_CELLS).float()
    missed = _compute_robust_loss(pool_top_logits(detection, batch.regions, 4))
    false = _compute_robust_loss(-pool_top_logits(detection, is_background, 2))

    region_malignancy = (malignancy * batch.regions).sum((1, 2, 3)) / batch.regions.sum((1, 2, 3)).clamp(min=1)
    targets = 0.05 + 0.9 * batch.malignancy.clamp(min=0)
    pathology = functional.binary_cross_entropy_with_logits(region_malignancy, targets, reduction="none")
    pathology_weights = has_region * ((batch.malignancy == 1) + _BENIGN_WEIGHT * (batch.malignancy == 0))

    is_unlabeled = functional.interpolate(
        dilate_mask(batch.has_unlabeled_particles, 1), scale_factor=REGION_STRIDE / PARTICLE_STRIDE
    )
    particle_peaks = functional.max_pool2d(particles, 3, 1, 1)
    particle_loss = (batch.particles * functional.softplus(-0.5 * (particles + particle_peaks))).sum()
    is_empty = (1 - is_unlabeled) * (1 - dilate_mask(batch.particles, 1))
    particle_loss = particle_loss + 0.3 * (is_empty * _compute_robust_loss(-particles) * particles.sigmoid()).sum()
    return {
        "missed": compute_weighted_mean(missed, has_region),
        "false": _BACKGROUND_WEIGHT * compute_weighted_mean(false, is_background.flatten(1).any(1).float()),
        "extent": 2 * functional.binary_cross_entropy_with_logits(extent, batch.regions.float()),
        "pathology": 0.15 * compute_weighted_mean(pathology, pathology_weights),
        "particles": 0.5 * particle_loss / batch.particles.sum().clamp(min=10),
    }


def _compute_robust_loss(logits: Tensor) -> Tensor:
    """Return the cross-entropy of a positive label that is wrong with the probability _LABEL_NOISE."""
    return -(_LABEL_NOISE + (1 - _LABEL_NOISE) * logits.sigmoid()).log()
