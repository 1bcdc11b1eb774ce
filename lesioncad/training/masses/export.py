"""From the checkpoints of the mass networks to a model without calibration."""

from typing import Any

import numpy as np
import torch

from lesioncad.errors import InputError
from lesioncad.models.card import ModelCard
from lesioncad.models.file import ModelFile
from lesioncad.models.manifest import Manifest, NetworkSpec, Shapes
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun, load_trained_weights
from lesioncad.training.masses.compact_segmenter import PATCH_SIZE as COMPACT_PATCH_SIZE
from lesioncad.training.masses.compact_segmenter import SEGMENTER_NAME, CompactSegmenter
from lesioncad.training.masses.density_regression import load_density_regression
from lesioncad.training.masses.labels import TISSUE_CLASSES
from lesioncad.training.masses.networks import (
    DENSITY_COUNT,
    HEATMAP_STRIDE,
    MASK_STRIDE,
    NETWORK_NAME,
    PATCH_SIZE,
    PROMPT_DECAY,
    SIZE_MULTIPLE,
    MassNetworks,
    Segmenter,
)
from lesioncad.training.onnx_export import export_network


def export_model(config: TrainingConfig, run: TrainingRun, base: ModelFile | None = None) -> ModelFile:
    """Return the complete checkpoints in `run` as a model. If `config` trains no segmenter, it gets that of `base`."""
    networks, compact_segmenter = load_networks(config, run), None
    if "density" in config.options:
        networks.detector.density_regression = load_density_regression(run)
    if SEGMENTER_NAME in config.networks:
        _load_checkpoint(SEGMENTER_NAME, compact_segmenter := CompactSegmenter(), config, run)
    return assemble_model(config, networks, base, compact_segmenter)


def load_networks(config: TrainingConfig, run: TrainingRun) -> MassNetworks:
    _load_checkpoint(NETWORK_NAME, networks := MassNetworks(), config, run)
    return networks


def _load_checkpoint(name: str, network: torch.nn.Module, config: TrainingConfig, run: TrainingRun) -> None:
    if not load_trained_weights(name, network, config.networks[name], run):
        raise InputError(f"The network {name!r} is not fully trained. Run `lesioncad train` again to resume.")


def assemble_model(
    config: TrainingConfig,
    networks: MassNetworks,
    base: ModelFile | None,
    compact_segmenter: CompactSegmenter | None = None,
) -> ModelFile:
    """Export the detector, with `compact_segmenter`, or else the jointly trained segmenter, or else that of `base`."""
    example = torch.zeros(1, 1, 96, 96)
    arrays = {"detector": export_network(networks.detector, example, free_axes=(0, 2, 3), trainable=True)}
    options, normalization = config.options, dict(config.options["preprocessing"])
    channels = {"center": 1, "malignancy": 1, "tissue": len(TISSUE_CLASSES), "density": DENSITY_COUNT}
    detector = NetworkSpec(
        inputs={"image": [None, 1, None, None]},
        outputs={name: [None, count, None, None] for name, count in channels.items()},
        spacing_mm=[normalization.pop("pixel_mm")] * 2,
        normalization=normalization,
        parameters={
            "stride": HEATMAP_STRIDE,
            "size_multiple": SIZE_MULTIPLE,
            "tissue_classes": TISSUE_CLASSES,
            **options["detector"],
        },
    )
    if compact_segmenter is not None:
        segmenter, arrays["segmenter"] = _export_segmenter(compact_segmenter, COMPACT_PATCH_SIZE, options["segmenter"])
    elif config.networks[NETWORK_NAME].options["segmenter_batch_size"]:
        segmenter, arrays["segmenter"] = _export_segmenter(networks.segmenter, PATCH_SIZE, options["segmenter"])
    elif base:
        segmenter, arrays["segmenter"] = base.manifest.networks["segmenter"], base.arrays["segmenter"]
    else:
        raise InputError("With segmenter_batch_size = 0, the config needs options.base_model for its segmenter.")
    identity = {"slope": 1.0, "intercept": 0.0, **options["score"]}
    parameters = {"calibration": identity, "embedding": options["embedding"]}
    manifest = Manifest({"detector": detector, "segmenter": segmenter}, parameters=parameters)
    return ModelFile(ModelCard("masses", config.name, "", 0), manifest, arrays)


def _export_segmenter(
    network: Segmenter | CompactSegmenter, size: int, view: dict[str, Any]
) -> tuple[NetworkSpec, np.ndarray]:
    mask_size, parameters = size // MASK_STRIDE, {"patch_size": size, **view}
    inputs: Shapes = {"patch": [None, 1, size, size], "log_step": [None, 1]}
    if isinstance(network, Segmenter):
        inputs, parameters["prompt_decay"] = {**inputs, "prompts": [None, 2, mask_size, mask_size]}, PROMPT_DECAY
    outputs: Shapes = {"mask": [None, 1, mask_size, mask_size], "mass": [None, 1], "malignancy": [None, 1]}
    examples = [torch.zeros([length or 1 for length in shape]) for shape in inputs.values()]
    return NetworkSpec(inputs, outputs, parameters=parameters), export_network(network, *examples, trainable=True)
