"""Registration, augmentation and the training command of the anatomy model, on phantoms."""

from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from lesioncad.findings.stations import STATIONS  # noqa: E402
from lesioncad.imaging.image import Image  # noqa: E402
from lesioncad.nodes.localizer.coordinates import predict_anatomy  # noqa: E402
from lesioncad.nodes.localizer.model import load_anatomy_model  # noqa: E402
from lesioncad.training.anatomy.batches import BatchSampler, reorient_randomly  # noqa: E402
from lesioncad.training.anatomy.build import build_model, read_station_points  # noqa: E402
from lesioncad.training.anatomy.dataset import list_shards, read_landmarks  # noqa: E402
from lesioncad.training.anatomy.registration import register_scans, sample_fields  # noqa: E402
from lesioncad.training.anatomy.scans import compute_body_mask, create_scan  # noqa: E402
from lesioncad.training.anatomy.train import train_networks  # noqa: E402
from lesioncad.training.config import read_config  # noqa: E402
from lesioncad.training.loop import TrainingRun  # noqa: E402
from lesioncad.training.nodes.data.shard_format import ScanShard, write_scan_shard  # noqa: E402


def create_phantom(organ_ras=(0, 0, 0), origin=(0, 0, 0)):
    """Return a cylinder of fat that holds a sphere of soft tissue, on a 6 mm LPS grid centered at `origin`."""
    shape = (30, 36, 44)
    matrix = np.diag([-6.0, -6, 6, 1])
    matrix[:3, 3] = origin - matrix[:3, :3] @ (np.array(shape[::-1]) - 1) / 2
    offset = np.moveaxis(np.indices(shape)[::-1], 0, -1) @ matrix[:3, :3].T + matrix[:3, 3] - origin
    is_organ = np.linalg.norm(offset - organ_ras, axis=3) < 30
    is_body = np.hypot(offset[..., 0] / 110, offset[..., 1] / 85) < 1
    return Image(np.select([is_organ, is_body], [60, -100], -1000).astype(np.int16), matrix)


def convert_phantom(phantom):
    return create_scan("phantom", torch.from_numpy(phantom.array), phantom.ijk_to_ras)


def test_registration_aligns_an_organ_that_has_no_landmark():
    torch.manual_seed(0)
    organs = torch.tensor([[20.0, 0, 32], [20, 0, 18], [30, 0, 25]])
    origins = torch.tensor([[0.0, 0, 0], [50, -20, 300], [-10, 90, -700]])
    phantoms = map(create_phantom, organs.numpy(), origins.numpy())
    scans = list(map(convert_phantom, phantoms))
    landmarks = origins[:, None] + torch.tensor([[0, 0, -70], [np.nan] * 3])
    fields = register_scans(scans, landmarks, torch.tensor([[0.0, 0, -70], [0, 0, -300]]), 3000, 2)
    points = torch.stack([origins + organs, landmarks[:, 0]], 1)
    canonical = sample_fields(fields, torch.stack([scan.normalize_points(points[n]) for n, scan in enumerate(scans)]))
    assert torch.pdist(canonical[:, 0]).max() < torch.pdist(organs).max() / 2
    assert (canonical[:, 1] - torch.tensor([0, 0, -70])).norm(dim=1).max() < 4


def test_the_body_mask_fills_a_lung_and_omits_the_table():
    hu = torch.full((1, 1, 40, 40), -1000.0)
    hu[..., 10:35, 5:35] = 0
    expected = hu == 0
    hu[..., 16:28, 10:18] = -850
    hu[..., 3:5, :] = 100
    assert torch.equal(compute_body_mask(hu).bool(), expected)


def test_augmentation_keeps_the_targets_on_the_tissue():
    torch.manual_seed(0)
    phantom = create_phantom(organ_ras=(40, -20, 10))
    phantom.array[phantom.array == 60] = 1400
    scan = convert_phantom(phantom)
    corners = torch.stack(torch.meshgrid(*[torch.tensor([-0.5, 0.5])] * 3, indexing="ij")[::-1])
    identity = corners * scan.size_mm[:, None, None, None]
    batch = BatchSampler([scan], identity[None], 6.0).sample_batch(8, (32, 32, 32))
    is_organ = (torch.nn.functional.avg_pool3d(batch.hu, 2) > 700) & (batch.body > 0.9)
    distances = (batch.canonical.movedim(1, -1)[is_organ[:, 0]] - torch.tensor([40, -20, 10])).norm(dim=1)
    assert len(distances) > 100
    assert distances.max() < 35


def test_orientation_labels_name_the_direction_of_each_axis():
    torch.manual_seed(0)
    z, y, x = torch.meshgrid(*[torch.arange(8.0)] * 3, indexing="ij")
    slopes = (1, 10, 100)
    cubes, labels = reorient_randomly((x + 10 * y + 100 * z).expand(60, 1, 8, 8, 8), 4)
    assert len(labels.unique(dim=0)) > 12
    for cube, classes in zip(cubes[:, 0], labels.tolist(), strict=True):
        for slope, direction in zip(slopes, classes, strict=True):
            assert cube.diff(dim=2 - direction // 2).unique().tolist() == [slope * (-1) ** direction]


def test_every_station_has_points_and_the_shipped_model_has_the_same_ones():
    names, points = read_station_points()
    assert set(names) == set(STATIONS) - {""}
    model = load_anatomy_model()
    assert model.station_names.tolist() == names.tolist()
    np.testing.assert_allclose(model.station_tree.data, points)


def test_training_writes_a_usable_model_and_reads_no_test_patient(tmp_path):
    landmarks = read_landmarks()
    names = [name for name in landmarks if "carina" in landmarks[name]][:3]
    for name, split in zip(names, ("train", "validation", "test"), strict=True):
        phantom = create_phantom(origin=landmarks[name]["carina"])
        metadata = {"name": name, "patient": name, "split": split, "ijk_to_ras": phantom.ijk_to_ras.tolist()}
        write_scan_shard(tmp_path, ScanShard(metadata, phantom.array, np.zeros(0, np.uint8), np.zeros((0, 4))))
    assert {path.stem for path in list_shards(tmp_path)} == set(names[:2])

    config = read_config("anatomy")
    config.options.update(axial_shape=[16, 16], cube_size=16, atlas_point_count=1000, validation_patients=names[1:2])
    config.options.update(registration_point_count=200, registration_rounds=1)
    config.networks["localizer"] = replace(config.networks["localizer"], steps=1, batch_size=1)
    run = TrainingRun(tmp_path / "checkpoints")
    train_networks(config, tmp_path, run, ["localizer"])
    build_model(config, tmp_path, run, tmp_path / "anatomy.npz")
    anatomy = predict_anatomy(phantom, load_anatomy_model(tmp_path / "anatomy.npz"))
    assert anatomy.body.array.shape == (15, 16, 16)
    assert np.isfinite(anatomy.to_canonical([0, 0, 0])).all()
