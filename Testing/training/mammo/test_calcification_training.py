from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import torch

from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.calcifications.detect import detect_calcifications
from lesioncad.models.file import read_card
from lesioncad.training.calcifications import simulation
from lesioncad.training.calcifications.build import build_model
from lesioncad.training.calcifications.network import RegionNetwork
from lesioncad.training.calcifications.prepare import prepare_shards
from lesioncad.training.calcifications.train import train_networks
from lesioncad.training.config import read_config
from lesioncad.training.loop import TrainingRun
from lesioncad.training.mammo.shard_images import read_decoded_shards
from Testing.mammo.breast_phantom import CLUSTER_MM, add_spots, create_breast_phantom


@pytest.fixture(scope="module")
def config():
    shipped = read_config("calcifications_full")
    network = replace(shipped.networks["calcifications"], steps=2, batch_size=14, options={"patch_size": 128})
    return replace(shipped, networks={"calcifications": network}, options=shipped.options | {"datasets": {"set": {}}})


@pytest.fixture(scope="module")
def image():
    return add_spots(create_breast_phantom(0.2), CLUSTER_MM, 0.2, 300)


@pytest.fixture(scope="module")
def shard_directory(tmp_path_factory, config, image):
    root = tmp_path_factory.mktemp("calcifications")
    (dataset := root / "mammo" / "set").mkdir(parents=True)
    for name in "ab":
        PIL.Image.fromarray((image.array[0] / 10).astype(np.uint8)).save(dataset / f"{name}.png")
    (dataset / "images.csv").write_text("image,patient,pixel_mm\na.png,A,0.2\nb.png,B,0.2\n")
    rows = [f"{name}.png,calcifications,130,275,175,325" for name in "ab"]
    (dataset / "lesions.csv").write_text("\n".join(["image,kind,x0,y0,x1,y1", *rows]))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("LESIONCAD_THREADS", "1")
        prepare_shards(config, root, root / "shards")
    return root / "shards"


def test_region_tile_labels_its_particles(shard_directory):
    ((metadata, arrays),) = read_decoded_shards(shard_directory, "training")
    assert [tile["is_positive"] for tile in metadata["tiles"]] == [True, False, False, False]
    pixels = arrays["image0"].astype(int)
    peak = np.unravel_index((pixels - np.roll(pixels, 3, 1))[:, 3:].argmax(), pixels[:, 3:].shape)
    assert arrays["region0"][peak[0] // 8, (peak[1] + 3) // 8] == 1


def test_trained_model_runs_and_records_its_config(shard_directory, config, image, tmp_path):
    run = TrainingRun(tmp_path, log=lambda line: None)
    train_networks(config, shard_directory, run)
    build_model(config, shard_directory, run, tmp_path / "model.npz")
    assert (
        read_card("calcifications", tmp_path / "model.npz").settings["config"]["networks"]["calcifications"]["steps"]
        == 2
    )
    assert detect_calcifications(image, find_breast(image), 0, model=tmp_path / "model.npz")


def test_synthetic_particle_is_rendered_in_its_labeled_cell():
    patches = torch.zeros(1, 1, 64, 64)
    particles = simulation.Particles(torch.tensor([[[41.0, 18.0]]]), torch.tensor([[0.3]]), torch.tensor([[7.0]]))
    contrast = simulation.render_particles(patches, particles, torch.tensor([0.1]))
    assert contrast[0, 0, 18, 41] == contrast.max() == 7
    assert simulation.render_particle_cells(patches, particles, 4)[0, 0].nonzero().tolist() == [[4, 10]]


def test_network_ignores_gain_and_offset():
    torch.manual_seed(0)
    network, pixels = RegionNetwork().train(), 0.4 + 0.2 * torch.randn(2, 1, 96, 96)
    network.region_head[0].eval()
    with torch.no_grad():
        expected, actual = network(pixels)[0], network(2 * pixels + 0.3)[0]
    assert (actual - expected).abs().max() < 0.05 * expected.std()
