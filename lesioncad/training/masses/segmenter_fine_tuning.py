"""Fine-tuning of the base model's compact segmenter on precise contours and the trained detector's false positives."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lesioncad.errors import InputError
from lesioncad.mammo.masses.heatmap import MAP_STRIDE
from lesioncad.mammo.masses.model import MassModel
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun, load_trained_weights, train_network
from lesioncad.training.mammo.metrics import find_hits
from lesioncad.training.mammo.sampling import draw_indices
from lesioncad.training.mammo.shard_images import Shard, read_decoded_shards
from lesioncad.training.masses import labels, segmenter_loss
from lesioncad.training.masses.compact_segmenter import PATCH_SIZE, SEGMENTER_NAME, CompactSegmenter
from lesioncad.training.masses.detector_loss import FalsePositives
from lesioncad.training.masses.initialization import load_compact_segmenter
from lesioncad.training.masses.training_data import MassData

# Logits are clipped before they become sampling weights, because the highest false positives may be unannotated masses.
_MAX_SAMPLING_LOGIT = -0.3


def fine_tune_segmenter(config: TrainingConfig, shard_directory: Path, run: TrainingRun, model: MassModel) -> None:
    """Train `[networks.segmenter]`. `model` holds the trained detector."""
    network_config = config.networks[SEGMENTER_NAME]
    options, view = network_config.options, config.options["segmenter"] | {"patch_size": PATCH_SIZE}
    torch.manual_seed(config.seed)
    network = CompactSegmenter(options["drop_path"])
    if load_trained_weights(SEGMENTER_NAME, network, network_config, run):
        return
    load_compact_segmenter(network, shard_directory)
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(not any(layer in name for layer in options["frozen_layers"]))
    network.to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    shards = read_decoded_shards(shard_directory, "training")
    data = MassData(shards, model.preprocessing.max_level, run.device)
    run.log("Mining the detector's false positives")
    pool = torch.tensor(mine_false_positives(model, shards, options["mined_images_per_dataset"]), device=run.device)
    weights, mass_count = pool[:, 3].clamp(max=_MAX_SAMPLING_LOGIT).exp(), network_config.batch_size

    def compute_losses(_progress: float) -> dict[str, Tensor]:
        rows = pool[draw_indices(weights, options["negative_count"])]
        negatives = FalsePositives(rows[:, 0].long(), rows[:, 1:3], torch.ones_like(rows[:, 0]))
        batch = segmenter_loss.draw_segmenter_batch(data, negatives, mass_count, view, model.preprocessing.pixel_mm)
        with run.autocast():
            levels, logits = network.encode(batch.patches, batch.log_steps)
            masks = network.decode([level[:mass_count] for level in levels])
        losses = segmenter_loss.compute_classifier_losses(logits, batch)
        return {"mask": options["mask_weight"] * segmenter_loss.compute_mask_loss(masks, batch), **losses}

    train_network(SEGMENTER_NAME, network, compute_losses, network_config, run, config.seed)


def mine_false_positives(model: MassModel, shards: Sequence[Shard], images_per_dataset: int) -> np.ndarray:
    """Return (N, 4) rows of shard index, column, row and logit: the detector's peaks outside every lesion."""
    rows: list[list[float]] = []
    datasets = np.array([metadata["dataset"] for metadata, _ in shards])
    for index in np.concatenate(
        [np.flatnonzero(datasets == name)[:images_per_dataset] for name in np.unique(datasets)]
    ):
        metadata, arrays = shards[index]
        cells, logits = _find_peaks(model, shards[index])
        points = MAP_STRIDE * cells[:, ::-1]
        is_on_mass = find_hits(points, [mass["box"] for mass in metadata["masses"]]).any(1)
        is_on_other = arrays["labels"][tuple(cells.T)] & (labels.OTHER_LESION | labels.CALCIFICATIONS) > 0
        rows += np.column_stack([np.full(len(cells), index), points, logits])[~is_on_mass & ~is_on_other].tolist()
    if not rows:
        raise InputError(
            "The detector has no false positive in the training images, so the segmenter has no negatives."
        )
    return np.array(rows, np.float32)


def _find_peaks(model: MassModel, shard: Shard) -> tuple[np.ndarray, np.ndarray]:
    """Return the (row, column) cells of the detector's candidates, and their logits."""
    _, arrays = shard
    pixels = arrays["image"] * np.float32(model.preprocessing.max_level / 255)
    heatmap = model.detector.predict_maps(pixels, ["center"])["center"][0]
    cells = model.detector.find_peaks(heatmap, arrays["labels"] & labels.TISSUE_BITS != labels.AIR)
    return cells, heatmap[tuple(cells.T)]
