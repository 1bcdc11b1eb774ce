"""Fine-tuning a base model on one split of prepared cases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from lesioncad.models.file import get_shipped_model_path, read_card
from lesioncad.training.config import NetworkConfig, TrainingConfig, read_config
from lesioncad.training.loop import TrainingRun
from lesioncad.training.nodes.build import build_model
from lesioncad.training.nodes.custom.case_shards import PreparedCase, assemble_shards
from lesioncad.training.nodes.datasets.case import CaseOptions, compute_cache_key
from lesioncad.training.nodes.paper.fitting import MIN_PATIENT_COUNT
from lesioncad.training.nodes.train import train_networks

_MIN_STEPS = 30
_STEPS_PER_VARIANT = 8
_GPU_BATCH_FACTOR = 4
_MIN_POSITIVE_FRACTION = 0.8  # of scans with an enlarged node, for the paper's method to need no simulated ones


@dataclass(frozen=True)
class FineTuningOptions:
    cases: CaseOptions
    base_model: Path | None = None  # None for the shipped model
    fold_count: int = 6
    steps: int | None = None  # of each network; by default one for each annotated node
    device: str = "cpu"
    deadline: float = math.inf  # a value of time.monotonic()

    @property
    def base_model_path(self) -> Path:
        return self.base_model or get_shipped_model_path("nodes")


class FineTunedModel(NamedTuple):
    path: Path
    config: TrainingConfig
    shard_directory: Path


def split_into_folds(cases: Sequence[PreparedCase], fold_count: int, seed: int) -> list[list[PreparedCase]]:
    """Distribute the patients over at most `fold_count` folds, stratified by whether they are fully annotated."""
    patients = np.random.default_rng(seed).permutation(sorted({case.source.patient_hash for case in cases})).tolist()
    fully_annotated = {case.source.patient_hash for case in cases if case.is_fully_annotated}
    patients.sort(key=lambda patient: patient not in fully_annotated)
    groups = [patients[index::fold_count] for index in range(min(fold_count, len(patients)))]
    return [[case for case in cases if case.source.patient_hash in group] for group in groups]


def create_config(cases: Sequence[PreparedCase], options: FineTuningOptions) -> TrainingConfig:
    """Derive the fine-tuning config for the train `cases` from its template."""
    template, variant_count = read_config("nodes_fine_tuning"), options.cases.variant_count
    default_steps = sum(case.node_count + _STEPS_PER_VARIANT * variant_count for case in cases)
    steps = options.steps or max(_MIN_STEPS, default_steps)
    networks = {
        name: _scale_network_config(config, steps, options.device) for name, config in template.networks.items()
    }
    if len({case.source.patient for case in cases if case.is_fully_annotated}) < MIN_PATIENT_COUNT:
        networks["detector"] = replace(networks["detector"], steps=0)  # it would have too little background
    attributions = {*read_card("nodes", options.base_model).attributions, *(case.source.attribution for case in cases)}
    config_options: dict[str, Any] = template.options | {"base_model": str(options.base_model_path)}
    has_enlarged_node = [case.has_enlarged_node for case in cases if case.is_fully_annotated]
    if not variant_count and sum(has_enlarged_node) >= _MIN_POSITIVE_FRACTION * len(has_enlarged_node):
        config_options["paper_simulated_nodes"] = 0
    return TrainingConfig("nodes", "", networks, options.cases.seed, sorted(attributions - {""}), config_options)


def _scale_network_config(config: NetworkConfig, steps: int, device: str) -> NetworkConfig:
    """A run shorter than that of `config` gets a proportionally lower learning rate, to limit its effect."""
    config = replace(config, steps=steps, learning_rate=config.learning_rate * min(1, steps / config.steps))
    if device == "cpu":
        return config
    # On a GPU simulation is cheap, so every example of a batch is new.
    batch_size = _GPU_BATCH_FACTOR * config.batch_size
    return replace(config, batch_size=batch_size, options=config.options | {"new_examples_per_step": batch_size})


def fine_tune_model(
    train: Sequence[PreparedCase], validation: Sequence[PreparedCase], options: FineTuningOptions, run: TrainingRun
) -> FineTunedModel:
    """Train and build a model in the cache, resuming from what is there. Raises TimeLimitError at `run.deadline`.

    Runs that differ only in `validation` use the same checkpoints.
    """
    config = create_config(train, options)
    train_names, validation_names = ([case.shard_path.stem for case in cases] for cases in (train, validation))
    key = compute_cache_key(train_names, config, crc32(options.base_model_path.read_bytes()))
    run_directory = options.cases.cache_directory / "runs" / key
    shard_directory = run_directory / compute_cache_key(validation_names)
    model_path = shard_directory.with_suffix(".npz")
    assemble_shards(shard_directory, train, validation)
    if not model_path.exists():
        run = replace(run, checkpoint_directory=run_directory / "checkpoints")
        train_networks(config, shard_directory, run, list(config.networks))
        build_model(config, shard_directory, run, model_path)
    return FineTunedModel(model_path, config, shard_directory)
