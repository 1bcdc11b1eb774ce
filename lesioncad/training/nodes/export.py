"""From a node network to the ONNX bytes of a model file."""

import numpy as np
import torch
from torch import nn

from lesioncad.models.manifest import NetworkSpec
from lesioncad.training.nodes.synthesis.network_inputs import DETECTOR_SIZE_MULTIPLE
from lesioncad.training.onnx_export import export_network


def export_node_network(network: nn.Module, spec: NetworkSpec) -> np.ndarray:
    """Return the ONNX bytes of `network`, with its weights under their own names so that it can be fine-tuned."""
    shapes = list(spec.inputs.values())
    examples = [torch.zeros([size or 2 * DETECTOR_SIZE_MULTIPLE for size in shape]) for shape in shapes]
    free_axes = [axis for axis, size in enumerate(shapes[0]) if size is None]
    return export_network(network, *examples, free_axes=free_axes, trainable=True)
