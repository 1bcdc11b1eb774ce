"""Training the node networks from shards."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lesioncad.errors import InputError
from lesioncad.models.file import ModelFile, load_model
from lesioncad.models.manifest import NetworkSpec
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun, load_trained_weights, train_network
from lesioncad.training.nodes.architectures.backbone import load_pretrained_backbones
from lesioncad.training.nodes.architectures.factory import create_network
from lesioncad.training.nodes.data.shard_format import list_scan_paths, read_points, read_scan_shard
from lesioncad.training.nodes.hard_negative_mining import add_hard_negatives
from lesioncad.training.nodes.losses import (
    compute_classifier_losses,
    compute_detector_losses,
    compute_segmenter_losses,
)
from lesioncad.training.nodes.replay_buffer import ReplayBuffer
from lesioncad.training.nodes.specs import describe_networks
from lesioncad.training.nodes.synthesis.candidate_batch import CandidateSampling, sample_candidate_batch
from lesioncad.training.nodes.synthesis.detector_batch import sample_detector_batch
from lesioncad.training.nodes.synthesis.scan_store import ScanStore

_LOSSES: dict[str, Callable[..., dict[str, torch.Tensor]]] = {
    "detector": compute_detector_losses,
    "segmenter": compute_segmenter_losses,
    "classifier": compute_classifier_losses,
}


def train_networks(config: TrainingConfig, shard_directory: Path, run: TrainingRun, names: Sequence[str]) -> None:
    """Train the networks `names`. The classifier needs the detector's complete checkpoint, for its hard negatives."""
    get_store = cache(partial(load_store, shard_directory, "train", run.device))
    specs = describe_networks(base_model := read_base_model(config))
    for name in (name for name in _LOSSES if name in names):
        torch.manual_seed(config.seed)
        network = create_network(name, specs[name], base_model)
        if load_trained_weights(name, network, config.networks[name], run):
            continue
        store = get_store()
        if name == "classifier":
            detector = load_trained_network("detector", config, run).to(run.device)
            add_hard_negatives(detector, store, specs["detector"].spacing_mm, config.options.get("mining_variants", 1))
        if not base_model and "pretrained_backbone" in config.options:
            load_pretrained_backbones(network, config.options["pretrained_backbone"])
        _train_on_store(name, network.to(run.device), specs[name], store, config, run)


def _train_on_store(
    name: str, network: nn.Module, spec: NetworkSpec, store: ScanStore, config: TrainingConfig, run: TrainingRun
) -> None:
    network_config = config.networks[name]
    options = network_config.options
    simulate: Callable[[int], Any]
    if name == "detector":
        shape = tuple(options["patch_shape"])
        simulate = partial(sample_detector_batch, store, shape=shape, spacing_mm=tuple(spec.spacing_mm))
    else:
        simulate = partial(sample_candidate_batch, store, spec=spec, sampling=CandidateSampling(**options["sampling"]))
    buffer = ReplayBuffer(simulate, config.options.get("replay_capacity", 0))
    new_count = options.get("new_examples_per_step", network_config.batch_size)

    def compute_losses(_: float) -> dict[str, torch.Tensor]:
        # Fine-tuning keeps the base model's normalization statistics, which small batches would only disturb.
        if "base_model" in config.options:
            for module in network.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        return _LOSSES[name](network, buffer.sample_batch(network_config.batch_size, new_count), spec, run)

    train_network(name, network, compute_losses, network_config, run, config.seed)


def load_store(shard_directory: Path, split: str, device: str) -> ScanStore:
    paths = list_scan_paths(shard_directory, split)
    if not paths:
        raise InputError(f"{shard_directory} has no {split} shards. Run `lesioncad prepare` first.")
    with ThreadPoolExecutor() as pool:
        return ScanStore(list(pool.map(read_scan_shard, paths)), read_points(shard_directory), device)


def load_trained_network(name: str, config: TrainingConfig, run: TrainingRun) -> nn.Module:
    base_model = read_base_model(config)
    network = create_network(name, describe_networks(base_model)[name], base_model)
    if not load_trained_weights(name, network, config.networks[name], run):
        raise InputError(f"The network {name!r} has no complete checkpoint. Train it first.")
    return network


def read_base_model(config: TrainingConfig) -> ModelFile | None:
    """Read the model to fine-tune, `config.options["base_model"]`, or return None to train from scratch."""
    return load_model("nodes", config.options["base_model"], replace) if "base_model" in config.options else None
