import numpy as np
import pytest
import torch
from scipy import ndimage as ndi

from lesioncad.training.nodes.data.shard_format import (
    AIRWAY_LABEL,
    PointKind,
    ScanShard,
    SiteGroup,
    read_scan_shard,
    write_scan_shard,
)
from lesioncad.training.nodes.synthesis.acquisition import simulate_thick_slices
from lesioncad.training.nodes.synthesis.detector_batch import sample_detector_batch
from lesioncad.training.nodes.synthesis.lesions import create_lesions
from lesioncad.training.nodes.synthesis.placement import create_grid
from lesioncad.training.nodes.synthesis.rendering import render_lesions
from lesioncad.training.nodes.synthesis.scan_store import ScanStore

CENTER = torch.tensor([60.0, 60, 60])


def create_shard(hu, name="a", spacing=(2.0, 2.0, 2.0), labels=None, is_fully_annotated=True):
    metadata = {"name": name, "patient": name, "spacing_mm": spacing, "noise_hu": 0}
    sites = np.array([[*CENTER.tolist(), SiteGroup.MEDIASTINUM]], np.float32)
    labels = np.zeros(hu.shape, np.uint8) if labels is None else labels
    return ScanShard(metadata | {"is_fully_annotated": is_fully_annotated}, hu.astype(np.int16), labels, sites)


def create_nodes(store, count):
    torch.manual_seed(0)
    scan, group = torch.zeros(count, dtype=torch.long), torch.full((count, 1), SiteGroup.MEDIASTINUM)
    return scan, create_lesions(store, scan, group, CENTER.expand(count, 1, 3))


def test_a_shard_keeps_soft_tissue_within_6_hu(tmp_path):
    hu = np.random.default_rng(0).integers(-170, 240, (4, 5, 6))
    write_scan_shard(tmp_path, create_shard(hu))
    assert np.abs(read_scan_shard(tmp_path / "scans" / "a.npz").hu - hu).max() <= 6


def test_sampling_a_batch_of_scans_matches_scipy():
    rng = np.random.default_rng(0)
    volumes = [rng.integers(-1000, 1000, shape) for shape in ((5, 6, 7), (8, 4, 9))]
    spacings = [(1.0, 2.0, 3.0), (2.5, 1.0, 1.5)]
    store = ScanStore(
        [create_shard(hu, str(spacing), spacing) for hu, spacing in zip(volumes, spacings, strict=True)], {}, "cpu"
    )
    positions = rng.uniform(-3, 22, (2, 200, 3))
    values = store.sample_hu(torch.arange(2), torch.tensor(positions, dtype=torch.float32))
    for hu, spacing, position, actual in zip(volumes, spacings, positions, values, strict=True):
        expected = ndi.map_coordinates(hu.astype(float), (position / spacing).T[::-1], order=1, mode="nearest")
        assert actual.numpy() == pytest.approx(expected, abs=0.05)


def test_a_lesions_volume_and_centroid_are_those_of_its_rendered_mask():
    store = ScanStore([create_shard(np.full((61, 61, 61), -100))], {}, "cpu")
    scan, lesions = create_nodes(store, 6)
    steps = torch.eye(3) * (lesions.extent_mm / 24)[..., None]
    position = create_grid(lesions.centroid[:, 0], (36, 36, 36), steps)
    masks = render_lesions(store, scan, position, lesions, torch.ones(6, 1, dtype=torch.bool)).opacities[0] > 0.5
    diameters = (masks.sum((1, 2, 3)) * steps.det() * 6 / np.pi) ** (1 / 3)
    assert diameters.numpy() == pytest.approx(lesions.diameter_mm[:, 0].numpy(), rel=0.04)
    centroids = torch.stack([points[mask].mean(0) for points, mask in zip(position, masks, strict=True)])
    assert centroids.numpy() == pytest.approx(lesions.centroid[:, 0].numpy(), abs=0.4)


def test_a_node_grows_away_from_an_airway():
    hu, labels = np.full((61, 61, 61), -100), np.zeros((61, 61, 61), np.uint8)
    hu[..., 32:], labels[..., 32:] = -1000, AIRWAY_LABEL
    _, lesions = create_nodes(ScanStore([create_shard(hu, labels=labels)], {}, "cpu"), 32)
    assert (lesions.centroid[..., 0] - CENTER[0]).mean() < -1


def test_an_encasing_node_spares_a_vessel_and_is_measured_without_it():
    hu = np.full((61, 61, 61), -100)
    hu[..., 32:] = 190
    store = ScanStore([create_shard(hu)], {}, "cpu")
    scan, lesions = create_nodes(store, 12)
    steps = torch.eye(3) * (lesions.extent_mm / 20)[..., None]
    position = create_grid(lesions.centroid[:, 0], (32, 32, 32), steps)
    masks = render_lesions(store, scan, position, lesions, torch.ones(12, 1, dtype=torch.bool)).opacities[0] > 0.5
    is_encasing, enters_vessel = lesions.encased_hu[:, 0] < 190, (masks & (position[..., 0] > 64)).any((1, 2, 3))
    assert is_encasing.any()
    assert enters_vessel[~is_encasing].any()
    assert not enters_vessel[is_encasing].any()
    diameters = (masks.sum((1, 2, 3)) * steps.det() * 6 / np.pi) ** (1 / 3)
    assert diameters.numpy() == pytest.approx(lesions.diameter_mm[:, 0].numpy(), rel=0.06)


def test_thick_slices_keep_the_mean_and_spread_a_thin_layer():
    torch.manual_seed(0)
    hu = torch.zeros(8, 40, 1, 1)
    hu[:, 20] = 100
    thick = simulate_thick_slices(hu, torch.full((8,), 5.0))
    assert thick.sum(1).flatten().numpy() == pytest.approx(100, rel=0.05)
    assert thick.max() < 21


def test_unannotated_tissue_of_a_partly_annotated_scan_has_no_loss_weight():
    shard = create_shard(np.full((61, 61, 61), 50), is_fully_annotated=False)
    store = ScanStore([shard], {"a": np.array([[60, 60, 60, 14, PointKind.NODE, 0]])}, "cpu")
    torch.manual_seed(0)
    batch = sample_detector_batch(store, 4, (32, 32, 32), (4, 4, 4))
    assert (batch.heatmap_weight > 0.01).float().mean() < 0.1
    assert batch.heatmap.max() > 0.4
