"""From the trained nipple network to a model file with its card."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from lesioncad.errors import InputError
from lesioncad.mammo.study.nipple import NippleModel
from lesioncad.models.card import ModelCard
from lesioncad.models.file import ModelFile, save_model
from lesioncad.models.manifest import Manifest, NetworkSpec
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun, load_trained_weights
from lesioncad.training.mammo.shard_images import list_shards, read_decoded_shards
from lesioncad.training.nipple.network import SIZE_MULTIPLE, STRIDE, NippleNetwork
from lesioncad.training.nipple.train import NETWORK_NAME
from lesioncad.training.onnx_export import export_network
from lesioncad.training.provenance import describe_run


def build_model(config: TrainingConfig, shard_directory: Path, run: TrainingRun, output_path: Path) -> None:
    """Export the complete checkpoint in `run`, measure it on the validation shards, and write `output_path`."""
    network = NippleNetwork()
    if not load_trained_weights(NETWORK_NAME, network, config.networks[NETWORK_NAME], run):
        raise InputError("The nipple network is not fully trained. Run `lesioncad train` again to resume.")
    normalization = dict(config.options["preprocessing"])
    pixel_mm = normalization.pop("pixel_mm")
    spec = NetworkSpec(
        inputs={"image": [None, 1, None, None]},
        outputs={"position": [None, 1, None, None]},
        spacing_mm=[pixel_mm] * 2,
        normalization=normalization,
        parameters={"stride": STRIDE, "size_multiple": SIZE_MULTIPLE, **config.options["inference"]},
    )
    paths = list_shards(shard_directory, "training")
    card = ModelCard(
        "nipple",
        config.name,
        f"The nipple was learned from model-labelled positions in {len(paths)} views.",
        0,
        config.attributions,
        settings=describe_run(config, [*paths, *list_shards(shard_directory, "validation")]),
    )
    arrays = {NETWORK_NAME: export_network(network, torch.zeros(1, 1, 64, 64), free_axes=(0, 2, 3))}
    file = ModelFile(card, Manifest({NETWORK_NAME: spec}), arrays)
    model = NippleModel.from_file(file)
    errors_mm: dict[str, list[float]] = {}
    for metadata, shard in read_decoded_shards(shard_directory, "validation"):
        offset = model.locate(shard["image"], shard["search_mask"]) - metadata["nipple"]
        errors_mm.setdefault(metadata["dataset"], []).append(pixel_mm * float(np.linalg.norm(offset)))
    metrics = {
        f"{dataset}, validation": {
            "views": len(errors),
            "within_5_mm": sum(error <= 5 for error in errors),
            "median_error_mm": round(float(np.median(errors)), 1),
        }
        for dataset, errors in errors_mm.items()
    }
    run.log(str(metrics))
    save_model(output_path, replace(file, card=replace(card, metrics=metrics)))
