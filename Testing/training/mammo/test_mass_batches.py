"""Labels follow the images through `prepare` and through the sampling on the device."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lesioncad.training.config import read_config
from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import find_cases
from lesioncad.training.mammo.shard_images import read_decoded_shards
from lesioncad.training.masses import detector_loss, segmenter_loss
from lesioncad.training.masses.prepare import prepare_cases
from lesioncad.training.masses.simulation import insert_masses
from lesioncad.training.masses.training_data import MassData

CONFIG = read_config("masses_full")


@pytest.fixture
def shards(dataset, tmp_path):
    prepare_cases(CONFIG, find_cases(dataset, 0.5), tmp_path / "shards", CaseExecutor(1))
    return read_decoded_shards(tmp_path / "shards", "training")


@pytest.fixture
def data(shards, monkeypatch):
    for module in (detector_loss, segmenter_loss):
        monkeypatch.setattr(module, "augment_intensity", lambda patches: patches)
    torch.manual_seed(0)
    return MassData(shards, 7, "cpu")


def test_shard_mask_lies_on_mass(shards):
    metadata, arrays = shards[0]
    (mass,) = metadata["masses"]
    assert mass["center"] == pytest.approx(np.argwhere(arrays["image"] > 255 * 3.8 / 7).mean(0)[::-1], abs=0.5)
    assert mass["origin"] + np.argwhere(arrays["mask0"] > 127).mean(0)[::-1] == pytest.approx(mass["center"], abs=0.3)


def test_shards_hold_no_patient_or_file_name(shards, tmp_path):
    text = repr([metadata for metadata, _ in shards] + [path.name for path in (tmp_path / "shards").rglob("*")])
    assert "ann" not in text and "bea_" not in text and "'bea'" not in text


def test_segmenter_masks_cover_bright_pixels(data):
    negatives = detector_loss.FalsePositives(torch.zeros(0, dtype=torch.long), torch.zeros(0, 2), torch.zeros(0))
    batch = segmenter_loss.draw_segmenter_batch(data, negatives, 5, CONFIG.options["segmenter"], 0.4)
    is_bright, masks = torch.nn.functional.avg_pool2d(batch.patches, 2) > 3.7, batch.masks > 0.5
    assert (2 * (is_bright & masks).sum() / (is_bright.sum() + masks.sum())) > 0.9


def test_heatmap_loss_is_lowest_for_peaks_on_masses(data):
    batch = detector_loss.draw_detector_batch(data, 5, 192, 0.4)
    logits = 12 * (torch.nn.functional.avg_pool2d(batch.patches, 8) > 3.7) - 8.0
    aligned, shifted = (
        sum(detector_loss.compute_heatmap_losses(maps, batch)[0].values()) for maps in (logits, logits.roll(5, 3))
    )
    assert aligned < 0.25 * shifted


def test_false_positive_is_mapped_back_to_its_image(data):
    batch = detector_loss.draw_detector_batch(data, 1, 192, 0.4)
    batch = replace(batch, masses=0 * batch.masses)
    _, negatives = detector_loss.compute_heatmap_losses(torch.nn.functional.avg_pool2d(batch.patches, 8), batch)
    assert (negatives.points[0] - data.mass_centers[0]).norm() < data.mass_radii[0]


def test_synthetic_mass_brightens_its_mask_and_has_the_given_size():
    torch.manual_seed(0)
    patches, radii = torch.full((8, 1, 96, 96), 2.0), torch.full((8,), 15.0)
    result, coverage = insert_masses(patches, torch.zeros(8, 2), radii, 0.4 * radii)
    assert (coverage.sum((1, 2, 3)) / np.pi).sqrt().tolist() == pytest.approx([15] * 8, rel=0.1)
    assert (result - patches)[coverage > 0.5].mean() > 0.4 > 10 * (result - patches)[coverage == 0].abs().mean()


def test_corrective_prompts_lie_on_errors():
    torch.manual_seed(0)
    masks, logits = torch.zeros(16, 1, 56, 56), torch.full((16, 1, 56, 56), -5.0)
    masks[..., 10:20, 10:20], logits[..., 35:45, 35:45] = 1, 5
    include, exclude = (segmenter_loss.draw_corrective_prompts(logits, masks) == 1).split(1, 1)
    assert include.any() and (masks[include] == 1).all()
    assert exclude.any() and (logits[exclude] > 0).all()
