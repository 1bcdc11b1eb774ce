"""The initial weights of the mass networks. `prepare` stores them beside the shards, so `train` runs offline."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZIP_DEFLATED

import numpy as np

from lesioncad.errors import InputError
from lesioncad.models.file import ModelFile
from lesioncad.training.mammo.base_model import read_base_model
from lesioncad.training.shards import read_shard, read_shard_metadata, write_shard

if TYPE_CHECKING:
    from torch import nn

_FILE_NAME = "initial_weights.npz"
_NETWORK_NAMES = ("detector", "segmenter")
_BACKBONE_LAYERS = ("stem.", "stages.0.", "stages.1.", "stages.2.")
_FORMAT_4_LAYERS = {
    "trunk": "backbone",
    "place_at_eighth": "position_8",
    "place_at_sixteenth": "position_16",
    "fine": "stride_2",
    "ups": "decoder",
    "logit": "mask_head",
    "verdict": "mass_head",
}


def write_pretrained_weights(pretrained: Mapping[str, str], shard_directory: Path) -> None:
    """Download the ConvNeXt-Pico weights `pretrained["name"]`, and store the layers that the backbones have."""
    from lesioncad.training.pretrained import download_weights

    weights = download_weights(pretrained["name"])
    weights["stem.0.weight"] = weights["stem.0.weight"].sum(1, keepdim=True).expand(-1, 2, -1, -1)
    arrays = {
        f"backbone.{key}": value.half().numpy() for key, value in weights.items() if key.startswith(_BACKBONE_LAYERS)
    }
    write_shard(shard_directory / _FILE_NAME, {"attributions": [pretrained["attribution"]]}, arrays, ZIP_DEFLATED)


def read_pretrained_attributions(shard_directory: Path) -> list[str]:
    path = shard_directory / _FILE_NAME
    return read_shard_metadata(path)["attributions"] if path.is_file() else []


def load_initial_weights(networks: "nn.Module", shard_directory: Path) -> None:
    """Copy the base model's weights, or else the pretrained backbone's, or else nothing, into `networks`."""
    arrays: dict[str, np.ndarray] = {}
    if base := read_base_model("masses", shard_directory):
        specs = base.manifest.networks
        # Of a format 4 detector and of a compact segmenter, only the backbone fits.
        fits_whole = {"detector": has_current_detector(base), "segmenter": "prompts" in specs["segmenter"].inputs}
        arrays = {
            f"{name}.{key}": array
            for name in _NETWORK_NAMES
            for key, array in _extract_weights(base, name).items()
            if fits_whole[name] or key.startswith("backbone.")
        }
    elif (path := shard_directory / _FILE_NAME).is_file():
        arrays = {f"{name}.{key}": array for key, array in read_shard(path)[1].items() for name in _NETWORK_NAMES}
    _copy_weights(arrays, networks)


def load_compact_segmenter(network: "nn.Module", shard_directory: Path) -> None:
    """Copy the base model's segmenter into `network`, a CompactSegmenter."""
    base = read_base_model("masses", shard_directory)
    if base is None or "prompts" in base.manifest.networks["segmenter"].inputs:
        raise InputError("networks.segmenter needs an options.base_model whose segmenter takes no prompts.")
    _copy_weights(_extract_weights(base, "segmenter"), network)


def has_current_detector(model: ModelFile) -> bool:
    return "tissue" in model.manifest.networks["detector"].outputs


def _copy_weights(arrays: Mapping[str, np.ndarray], network: "nn.Module") -> None:
    for key, tensor in network.state_dict().items():
        if key in arrays:
            tensor.copy_(tensor.new_tensor(np.reshape(arrays[key], tensor.shape)))


def _extract_weights(model: ModelFile, name: str) -> dict[str, np.ndarray]:
    """Return the weights of the network `name`, under today's layer names."""
    from lesioncad.training.onnx_export import read_initializers

    arrays = {}
    for key, value in read_initializers(model.arrays[name]).items():
        layer, separator, suffix = key.partition(".")
        arrays[_FORMAT_4_LAYERS.get(layer, layer) + separator + suffix] = value.numpy()
    return arrays
