"""Loading a model file's weights into a node network, for fine-tuning."""

import re

import numpy as np
import torch
from torch import Tensor, nn

from lesioncad.training.onnx_export import read_initializers

# Patterns that take the weight names of model format 4 to the current ones, in order.
_FORMAT_4_NAMES = (
    (r"trunk\.stem\.0", "backbone.conv_stem"),
    (r"trunk\.stem\.1", "backbone.bn1"),
    (r"trunk\.first\.0\.0", "backbone.blocks.0.0.conv_dw"),
    (r"trunk\.first\.1\.0", "backbone.blocks.0.0.conv_pw"),
    (r"trunk\.first\.(\d)\.1", lambda match: f"backbone.blocks.0.0.bn{int(match[1]) + 1}"),
    (r"trunk\.stages\.(\d)", lambda match: f"backbone.blocks.{int(match[1]) + 1}"),
    (r"(blocks\.\d\.\d)\.(\d)\.0", lambda match: f"{match[1]}.conv_{('pw', 'dw', 'pwl')[int(match[2])]}"),
    (r"(blocks\.\d\.\d)\.(\d)\.1", lambda match: f"{match[1]}.bn{int(match[2]) + 1}"),
    (r"place$", "position_embedding"),
    (r"^outline\.", "mask."),
    (r"\.lifts\.", ".projections."),
)


def read_stored_weights(onnx_bytes: np.ndarray) -> dict[str, Tensor]:
    """Return the initializers of `onnx_bytes` under their current names."""
    weights = {}
    for name, values in read_initializers(onnx_bytes).items():
        for pattern, replacement in _FORMAT_4_NAMES:
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        weights[name] = values
    return weights


@torch.no_grad()
def copy_weights(network: nn.Module, weights: dict[str, Tensor]) -> None:
    """Make `network` compute what `weights` did. Raises KeyError if one is missing.

    Format 4 has no context block, which starts as the identity, and no weights for prompts or diameters, which are 0.
    """
    for name, target in network.state_dict().items():
        if "num_batches" not in name and (name in weights or not name.startswith("context.")):
            if target.ndim > 1:  # a bias without a stored value keeps its initial one
                target.zero_()
            target[tuple(map(slice, weights[name].shape))] = weights[name]
