"""`train` for masses: the detector and the segmenter in one loop, and then the optional later stages."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from lesioncad.mammo.masses.model import MassModel
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun, train_network
from lesioncad.training.mammo.base_model import read_base_model
from lesioncad.training.mammo.shard_images import read_decoded_shards
from lesioncad.training.masses import detector_loss, segmenter_loss
from lesioncad.training.masses.compact_segmenter import SEGMENTER_NAME
from lesioncad.training.masses.density_regression import fit_density_regression
from lesioncad.training.masses.export import assemble_model, load_networks
from lesioncad.training.masses.initialization import load_initial_weights
from lesioncad.training.masses.networks import NETWORK_NAME, MassNetworks
from lesioncad.training.masses.segmenter_fine_tuning import fine_tune_segmenter
from lesioncad.training.masses.training_data import MassData


def train_networks(
    config: TrainingConfig, shard_directory: Path, run: TrainingRun, names: Sequence[str] = (NETWORK_NAME,)
) -> None:
    """Train the networks `names` from their checkpoints in `run`, if any. The segmenter needs the trained detector."""
    if NETWORK_NAME in names:
        _train_jointly(config, shard_directory, run)
        if "density" in config.options:
            fit_density_regression(config, shard_directory, run, load_networks(config, run).detector.backbone)
    if SEGMENTER_NAME in names:
        file = assemble_model(config, load_networks(config, run), read_base_model("masses", shard_directory))
        fine_tune_segmenter(config, shard_directory, run, MassModel.from_file(file))


def _train_jointly(config: TrainingConfig, shard_directory: Path, run: TrainingRun) -> None:
    network_config = config.networks[NETWORK_NAME]
    torch.manual_seed(config.seed)
    networks = MassNetworks(network_config.options["drop_path"])
    load_initial_weights(networks, shard_directory)
    for name, parameter in networks.named_parameters():
        parameter.requires_grad_(not name.startswith(tuple(network_config.options.get("frozen_prefixes", ()))))
    networks.to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    shards = read_decoded_shards(shard_directory, "training")
    data = MassData(shards, config.options["preprocessing"]["max_level"], run.device)
    compute_losses = partial(_compute_losses, networks, data, config, run)
    train_network(NETWORK_NAME, networks, compute_losses, network_config, run, config.seed)


def _compute_losses(
    networks: MassNetworks, data: MassData, config: TrainingConfig, run: TrainingRun, _progress: float
) -> dict[str, Tensor]:
    network_config, pixel_mm = config.networks[NETWORK_NAME], config.options["preprocessing"]["pixel_mm"]
    options = network_config.options
    images = detector_loss.draw_detector_batch(data, network_config.batch_size, options["patch_size"], pixel_mm)
    with run.autocast():
        heatmap, malignancy, tissue, density = networks.detector(images.patches)
    losses, false_positives = detector_loss.compute_heatmap_losses(heatmap, images)
    losses["malignancy"] = options["malignancy_weight"] * detector_loss.compute_malignancy_loss(malignancy, images)
    losses["tissue"] = detector_loss.compute_tissue_loss(tissue, images)
    densities = data.densities[images.image_indices]
    losses["density"] = options["density_weight"] * detector_loss.compute_density_loss(density, images, densities)

    if not (mass_count := options["segmenter_batch_size"]):
        return losses
    view = config.options["segmenter"]
    views = segmenter_loss.draw_segmenter_batch(data, false_positives, mass_count, view, pixel_mm)
    with run.autocast():
        levels, logits = networks.segmenter.encode(views.patches, views.log_steps)
        levels = [level[:mass_count] for level in levels]
        masks = networks.segmenter.decode(levels, views.masks.new_zeros(mass_count, 2, *views.masks.shape[2:]))
    prompts = segmenter_loss.draw_corrective_prompts(masks[:, :1].detach(), views.masks)
    with run.autocast():
        corrected_masks = networks.segmenter.decode(levels, prompts)
    losses["mask"] = 1.5 * segmenter_loss.compute_mask_loss(masks, views)
    losses["prompted_mask"] = 0.6 * segmenter_loss.compute_mask_loss(corrected_masks, views)
    return losses | segmenter_loss.compute_classifier_losses(logits, views)
