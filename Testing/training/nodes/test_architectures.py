from dataclasses import replace

import numpy as np
import pytest
import torch

from lesioncad.models.file import load_model
from lesioncad.models.network import Network
from lesioncad.nodes.preprocessing import PatchPrompts, render_prompts
from lesioncad.training.nodes.architectures.factory import create_network
from lesioncad.training.nodes.architectures.unets import CandidateDetector
from lesioncad.training.nodes.architectures.weights import copy_weights
from lesioncad.training.nodes.export import export_node_network
from lesioncad.training.nodes.specs import describe_networks
from lesioncad.training.nodes.synthesis.network_inputs import PROMPT_SIGMA_VOXELS
from lesioncad.training.nodes.synthesis.prompts import sample_corrections


@pytest.mark.parametrize("name", ["detector", "segmenter", "classifier"])
def test_a_network_computes_the_same_when_stored_loaded_and_exported(name):
    torch.manual_seed(0)
    model = load_model("nodes", None, replace)
    spec = describe_networks(model)[name]
    network = create_network(name, spec, model).eval()
    inputs = [torch.randn([size or 48 for size in shape]) for shape in spec.inputs.values()]
    arrays = [tensor.numpy() for tensor in inputs]
    stored = Network(model.arrays[name])(*arrays[: len(model.manifest.networks[name].inputs)])[0]
    with torch.no_grad():
        loaded = network(*inputs)[0].numpy()
    exported = Network(export_node_network(network, spec))
    assert exported.has_signature(spec.inputs, spec.outputs)
    np.testing.assert_allclose(loaded.ravel(), stored.ravel(), atol=2e-3)
    np.testing.assert_allclose(exported(*arrays)[0].ravel(), stored.ravel(), atol=2e-3)


@torch.no_grad()
def test_a_detector_of_format_4_keeps_its_heatmap_and_predicts_the_unit_diameter():
    torch.manual_seed(0)
    original, loaded, volume = CandidateDetector(4, 4, 4), CandidateDetector(4, 4, 4), torch.randn(1, 2, 16, 16, 16)
    weights = {name: values for name, values in original.state_dict().items() if not name.startswith("context.")}
    copy_weights(loaded, weights | {name: weights[name][:1] for name in ("score.weight", "score.bias")})
    heatmap, log_diameter, _ = loaded(volume)
    torch.testing.assert_close(heatmap, original(volume)[0])
    assert not log_diameter.any()


def test_a_corrective_click_lies_in_the_error_and_is_rendered_as_in_inference():
    torch.manual_seed(0)
    prediction, target = torch.zeros(2, 2, 12, 12, 12, dtype=torch.bool)
    target[0, 3, 4, 5] = prediction[1, 6, 7, 8] = True
    no_points = np.empty((0, 3))
    expected = [
        render_prompts(prompts, np.eye(4), (12, 12, 12), PROMPT_SIGMA_VOXELS)
        for prompts in (PatchPrompts(np.array([[5, 4, 3]]), no_points), PatchPrompts(no_points, np.array([[8, 7, 6]])))
    ]
    np.testing.assert_allclose(sample_corrections(prediction, target), expected, atol=1e-6)
