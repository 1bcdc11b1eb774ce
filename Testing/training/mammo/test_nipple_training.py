from dataclasses import replace

import numpy as np
import pytest
import torch

from lesioncad.mammo.study.nipple import NippleModel
from lesioncad.models.file import load_model, read_card
from lesioncad.training.config import read_config
from lesioncad.training.loop import TrainingRun
from lesioncad.training.nipple.build import build_model
from lesioncad.training.nipple.network import STRIDE
from lesioncad.training.nipple.train import sample_patch, train_networks
from lesioncad.training.shards import write_shard

NIPPLE = (70.0, 90.0)


def create_spot_image():
    rows, columns = np.indices((200, 120))
    return (4 * np.exp(-((columns - NIPPLE[0]) ** 2 + (rows - NIPPLE[1]) ** 2) / 50)).astype(np.float32)


def test_the_target_follows_the_nipple_through_the_augmentation():
    torch.manual_seed(0)
    samples = [sample_patch(torch.tensor(create_spot_image()), torch.tensor(NIPPLE), (64, 48), 2) for _ in range(20)]
    offsets = [
        np.subtract(divmod(int(patch.argmax()), 48), STRIDE * np.array(divmod(int(target.argmax()), 48 // STRIDE)))
        for patch, target in samples
        if target.sum() > 0.99
    ]
    assert len(offsets) >= 10
    assert np.abs(offsets).max() <= 3


def test_a_trained_model_loads_with_its_validation_metrics(tmp_path):
    config = read_config("nipple")
    config = replace(config, networks={"nipple": replace(config.networks["nipple"], steps=2, batch_size=2)})
    arrays = {"image": create_spot_image(), "search_mask": create_spot_image() > 3}
    for split in ("training", "validation"):
        (tmp_path / split).mkdir()
        write_shard(tmp_path / split / "view.npz", {"dataset": "set", "nipple": NIPPLE}, arrays)
    run = TrainingRun(tmp_path / "checkpoints", log=lambda _: None)
    train_networks(config, tmp_path, run)
    build_model(config, tmp_path, run, tmp_path / "nipple.npz")
    assert read_card("nipple", tmp_path / "nipple.npz").metrics["set, validation"]["within_5_mm"] == 1
    model = load_model("nipple", tmp_path / "nipple.npz", NippleModel.from_file)
    assert model.locate(*arrays.values()) == pytest.approx(NIPPLE, abs=4)  # the search mask allows no other position
