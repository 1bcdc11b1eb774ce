"""The stages after the detector's training: the density regression and the fine-tuning of the compact segmenter."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lesioncad.mammo.masses.model import load_mass_model
from lesioncad.models.file import get_shipped_model_path
from lesioncad.training.config import read_config
from lesioncad.training.loop import TrainingRun
from lesioncad.training.mammo.base_model import copy_base_model
from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import find_cases
from lesioncad.training.masses import labels
from lesioncad.training.masses.build import build_model
from lesioncad.training.masses.compact_segmenter import CompactSegmenter
from lesioncad.training.masses.density_regression import fit_ordinal_layer
from lesioncad.training.masses.initialization import load_compact_segmenter
from lesioncad.training.masses.prepare import prepare_cases
from lesioncad.training.masses.segmenter_fine_tuning import mine_false_positives
from lesioncad.training.masses.train import train_networks
from lesioncad.training.masses.validation import predict_shard
from lesioncad.training.shards import read_shard, write_shard


def test_ordinal_layer_recovers_categories_from_a_noisy_map():
    rng = np.random.default_rng(0)
    categories = np.arange(40) % 4
    features = np.column_stack([50 - 10 * categories + rng.normal(0, 1, 40), rng.normal(0, 1, 40)])
    layer = fit_ordinal_layer(features, categories, np.ones(40), alpha=0.01)
    maps = torch.Tensor(features[..., None, None] + [-30, 30])
    assert layer(maps).mean((2, 3)).argmax(1).tolist() == categories.tolist()


def test_compact_segmenter_reproduces_the_base_model(tmp_path):
    copy_base_model("masses", get_shipped_model_path("masses"), tmp_path)
    load_compact_segmenter(network := CompactSegmenter().eval(), tmp_path)
    inputs = 2 + torch.rand(2, 1, 80, 80, generator=torch.Generator().manual_seed(0)), torch.tensor([[0.0], [0.7]])
    expected = load_mass_model(None).segmenter.network(*(tensor.numpy() for tensor in inputs))
    for actual, values in zip(network(*inputs)[:2], expected[:2], strict=True):
        assert actual.detach().numpy() == pytest.approx(values, abs=1e-3)


def test_mining_leaves_out_peaks_on_lesions():
    heatmap, label_map = np.zeros((1, 20, 20)), np.full((20, 20), labels.FAT, np.uint8)
    heatmap[0, 3, 15], label_map[10, 10] = -1.5, labels.FAT | labels.CALCIFICATIONS
    detector = SimpleNamespace(
        predict_maps=lambda *_: {"center": heatmap}, find_peaks=lambda *_: np.array([[15, 3], [10, 10], [3, 15]])
    )
    model = SimpleNamespace(detector=detector, preprocessing=SimpleNamespace(max_level=7))
    arrays = {"image": np.zeros((80, 80), np.uint8), "labels": label_map}
    shards = [({"dataset": name, "masses": [{"box": [4, 50, 20, 70]}]}, arrays) for name in "aab"]
    assert mine_false_positives(model, shards, 1).tolist() == [[0, 60, 12, -1.5], [2, 60, 12, -1.5]]


def test_shipped_config_runs_every_stage(dataset, tmp_path):
    config, shards = read_config("masses"), tmp_path / "shards"
    networks = {name: replace(network, steps=1, batch_size=2) for name, network in config.networks.items()}
    options = config.options | {"density": {"patient_weights": {"set": 1}, "alpha": 1}}
    config, run = replace(config, networks=networks, options=options), TrainingRun(tmp_path / "checkpoints")
    copy_base_model("masses", get_shipped_model_path("masses"), shards)
    prepare_cases(config, find_cases(dataset, 0.5), shards, CaseExecutor(1))
    for path in shards.glob("training/*.npz"):
        metadata, arrays = read_shard(path)
        write_shard(path, metadata | {"density": 3}, arrays)
    train_networks(config, shards, run, list(networks))
    build_model(config, shards, run, tmp_path / "model.npz")
    prediction = predict_shard(load_mass_model(tmp_path / "model.npz"), path)
    assert prediction.assessment.density_probabilities.argmax() == 3
    best = max(prediction.candidates, key=lambda candidate: candidate.detector_logit)
    assert best.segmentation.center == pytest.approx(metadata["masses"][0]["center"], abs=2)
