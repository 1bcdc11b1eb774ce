"""Creating a node network: untrained, or with the weights and widths of a model file."""

from torch import nn

from lesioncad.models.file import ModelFile
from lesioncad.models.manifest import NetworkSpec
from lesioncad.training.nodes.architectures.classifier import FalsePositiveClassifier
from lesioncad.training.nodes.architectures.unets import CandidateDetector, Segmenter
from lesioncad.training.nodes.architectures.weights import copy_weights, read_stored_weights


def create_network(name: str, spec: NetworkSpec, base_model: ModelFile | None) -> nn.Module:
    weights = read_stored_weights(base_model.arrays[name]) if base_model else {}
    network: nn.Module
    if name == "classifier":
        network = FalsePositiveClassifier(spec.inputs["planes"][-1] or 0)
    else:
        widths = [len(weights[f"{layer}.weight"]) for layer in ("stem", "to_middle", "to_coarse") if weights]
        network = CandidateDetector(*widths) if name == "detector" else Segmenter(*widths)
    if weights:
        copy_weights(network, weights)
    return network
