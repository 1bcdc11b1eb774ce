"""A mammogram whose presentation depends on its DICOM header, in a scene that is used without the file."""

import numpy as np
import pytest
import slicer
from pydicom import uid

from lesioncad import Image, read_mammogram
from lesioncad.imaging.intensity_lut import apply_lut, estimate_lut
from lesioncad.scene import MammoChaosSegLogic, saving, volumes
from Testing.imaging.writers import create_mammogram_dataset, save_dataset


@pytest.fixture
def raw_volume(sample_mammogram, tmp_path):
    """A volume of detector counts that was read before its file was deleted, and the reader's pixels."""
    counts = np.rint(16000 * np.exp(-2.5 * (sample_mammogram.array[0, ::8, ::8] / 65535))).astype(np.uint16)
    header = create_mammogram_dataset(counts, uid.DigitalMammographyXRayImageStorageForProcessing)
    header.PhotometricInterpretation = "MONOCHROME1"
    expected = read_mammogram(path := save_dataset(tmp_path / "raw.dcm", header))
    scene = slicer.vtkMRMLScene()
    saving.prepare_scene(scene)
    volume = volumes.add_volume(scene, Image(counts[None], expected.ijk_to_ras), "raw")
    volume.AddDefaultStorageNode(str(path))
    assert np.array_equal(load_pixels(volume), expected.array)
    path.unlink()
    yield volume, expected.array  # which keeps the scene alive


def load_pixels(volume):
    return MammoChaosSegLogic(volume.GetScene()).get_review(volume).image.load().array


def test_reopened_scene_gives_the_reader_intensities(raw_volume, tmp_path):
    volume, expected = raw_volume
    saving.save_scene(volume.GetScene(), tmp_path / "scene.mrb")
    saving.load_scene(reopened := slicer.vtkMRMLScene(), tmp_path / "scene.mrb")
    reloaded = load_pixels(reopened.GetFirstNodeByClass("vtkMRMLScalarVolumeNode"))
    assert np.quantile(np.abs(reloaded.astype(int) - expected), 0.999) <= 2  # of 65,535


def test_lut_is_not_applied_to_other_voxels(raw_volume, sample_mammogram):
    volume, _ = raw_volume
    film = sample_mammogram.array[:, ::8, ::8]
    volumes.set_image(volume, Image(film, np.diag([-0.4, -0.4, 1, 1])))
    assert np.array_equal(load_pixels(volume), film)


def test_lut_is_estimated_only_for_a_pointwise_mapping():
    stored = np.random.default_rng(0).integers(-300, 300, (1, 400, 400), np.int16)
    stored[0, 1, 1] = 301
    squared = (stored.astype(int) ** 2 // 2).astype(np.uint16)
    assert np.array_equal(apply_lut(stored, estimate_lut(stored, squared)), squared)
    assert estimate_lut(stored, stored) is None
    assert estimate_lut(stored, np.flip(squared)) is None


def test_padding_does_not_distort_the_lut():
    stored = np.random.default_rng(0).integers(1000, 9000, (1, 900, 900), np.uint16)
    stored[:, :50] = 0
    presented = np.where(stored > 0, 40000 - stored, 0)
    assert np.abs(apply_lut(stored, estimate_lut(stored, presented)) - presented.astype(int)).max() <= 2
