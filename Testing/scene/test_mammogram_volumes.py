"""Mammograms as Slicer's DICOM module and Add Data dialog load them."""

import numpy as np
import pytest
import slicer

from lesioncad.imaging.mammogram import UnknownPixelSizeError
from lesioncad.scene import MammoChaosSegLogic, mammography_study
from lesioncad.scene.mammogram_volumes import split_mammogram_stack
from Testing.host import dicom_module
from Testing.imaging.writers import (
    create_ct_slices,
    create_mammogram_dataset,
    crop_mediastinum,
    save_dataset,
    save_datasets,
)
from Testing.scene.phantoms import set_parent_transform

GEOMETRY = {"ImagePositionPatient": [0, 0, 0], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
VIEWS = [("L", "CC"), ("L", "MLO"), ("R", "CC"), ("R", "MLO")]


@pytest.fixture
def logic():
    return MammoChaosSegLogic(slicer.vtkMRMLScene())


@pytest.fixture(scope="module")
def pixels(sample_mammogram):
    return np.ascontiguousarray(sample_mammogram.array[0, ::16, ::16] >> 4)


@pytest.fixture
def load_view(logic, pixels, tmp_path, monkeypatch):
    def load(**attributes):
        file = save_dataset(tmp_path / "view.dcm", create_mammogram_dataset(pixels, **GEOMETRY, **attributes))
        return dicom_module.load_with_plugins(monkeypatch, logic.scene, [file])[0]

    return load


def save_views(directory, pixels, **attributes):
    datasets = [
        create_mammogram_dataset(pixels + index, ImageLaterality=side, ViewPosition=view, **attributes)
        for index, (side, view) in enumerate(VIEWS)
    ]
    return sorted(save_datasets(directory, datasets, prefix="1-").iterdir())


@pytest.mark.parametrize("has_file", [True, False])
@pytest.mark.parametrize(("imager_mm", "pixel_mm"), [([0.5, 0.5], [0.4, 0.4]), (None, [0.1, 0.2])])
def test_acquisition_transform_does_not_scale_the_pixel_size_twice(
    logic, load_view, tmp_path, imager_mm, pixel_mm, has_file
):
    volume = load_view(ImagerPixelSpacing=imager_mm, PixelSpacing=pixel_mm)
    if not has_file:
        (tmp_path / "view.dcm").unlink()
    assert logic.get_review(volume).image.load().spacing[:2] == pytest.approx(pixel_mm[::-1])
    assert volume.GetSpacing()[:2] == pytest.approx(pixel_mm[::-1])
    assert volume.GetParentTransformNode() is None


def test_entered_pixel_size_is_not_scaled_by_the_acquisition_transform(logic, load_view):
    volume = load_view(ImagerPixelSpacing=[0.5, 0.5], PixelSpacing=[0.4, 0.4])
    logic.set_pixel_size(volume, 0.3)
    assert logic.get_review(volume).image.load().spacing[:2] == pytest.approx(0.3)


def test_user_transform_above_the_acquisition_transform_is_kept(logic, load_view):
    volume = load_view(ImagerPixelSpacing=[0.5, 0.5], PixelSpacing=[0.4, 0.4])
    set_parent_transform(volume.GetParentTransformNode(), np.eye(4) + 7 * np.eye(4, k=3))
    assert logic.get_review(volume).image.load().to_ras((10, 0, 0)) == pytest.approx((3, 0, 0))


def test_plugin_loads_each_view_of_a_series_separately(logic, pixels, tmp_path, monkeypatch):
    views = dicom_module.load_with_plugins(monkeypatch, logic.scene, save_views(tmp_path, pixels))
    assert [view.GetName() for view in views] == [f"1: Series {side}{view}" for side, view in VIEWS]
    assert list(map(mammography_study.get_side_and_view, views)) == VIEWS


def test_plugin_does_not_claim_tomosynthesis_slices(logic, pixels, tmp_path, monkeypatch):
    files = save_views(tmp_path, pixels, ImageType=["DERIVED", "PRIMARY", "TOMO"])
    assert len(dicom_module.load_with_plugins(monkeypatch, logic.scene, files)) == 1


@pytest.mark.parametrize("loader", ["DICOM module", "Add Data"])
def test_stack_is_replaced_by_its_views(logic, pixels, tmp_path, monkeypatch, loader):
    files = save_views(tmp_path, pixels)
    stack = dicom_module.load_series(logic.scene, files)
    if loader == "DICOM module":
        dicom_module.install_database(monkeypatch, files)
    else:
        stack.RemoveAttribute("DICOM.instanceUIDs")
        stack.AddDefaultStorageNode()
        for file in files:
            stack.GetStorageNode().AddFileName(str(file))
    views = split_mammogram_stack(stack)
    assert list(map(mammography_study.get_side_and_view, views)) == VIEWS
    assert stack.GetScene() is None
    for index, view in enumerate(views):
        image = logic.get_review(view).image.load()
        np.testing.assert_array_equal(image.array[0], pixels + index)
        assert image.spacing[:2] == pytest.approx(0.4)
        assert image.source.dicom_files == (files[index],)


def test_split_view_without_a_pixel_size_requires_one(logic, pixels, tmp_path, monkeypatch):
    files = save_views(tmp_path, pixels, ImagerPixelSpacing=None)
    dicom_module.install_database(monkeypatch, files)
    view = split_mammogram_stack(dicom_module.load_series(logic.scene, files))[0]
    with pytest.raises(UnknownPixelSizeError):
        logic.get_review(view).image.load()


def test_ct_is_not_split(logic, sample_ct, tmp_path, monkeypatch):
    files = sorted(save_datasets(tmp_path, create_ct_slices(crop_mediastinum(sample_ct))[:4]).iterdir())
    dicom_module.install_database(monkeypatch, files)
    volume = dicom_module.load_series(logic.scene, files)
    assert split_mammogram_stack(volume) == []
    assert volume.GetScene() is logic.scene


def test_getters_do_not_modify_the_volume(load_view):
    volume = load_view(ImageLaterality="R", ViewPosition="CC")
    modified_time = volume.GetMTime()
    assert mammography_study.get_side_and_view(volume) == ("R", "CC")
    assert mammography_study.get_study_id(volume)
    assert volume.GetMTime() == modified_time


def test_reading_stores_the_study_id_on_the_volume(logic, load_view):
    volume = load_view()
    expected = mammography_study.get_study_id(volume)
    logic.get_review(volume).image.load()
    assert volume.GetAttribute(mammography_study.STUDY_ATTRIBUTE) == expected
