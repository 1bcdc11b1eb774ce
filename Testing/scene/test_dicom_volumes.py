"""CTs as Slicer's DICOM module hands them over."""

from types import SimpleNamespace

import highdicom
import numpy as np
import pydicom
import pytest
import slicer
from scipy import ndimage as ndi

from lesioncad import Image, InputError, read_ct
from lesioncad.imaging.volume_conversion import convert_ct_volume
from lesioncad.review import edits, mask_operations
from lesioncad.review.state import DetectionRun, ReviewState
from lesioncad.scene import LymphNodeCADLogic, exports, volumes
from lesioncad.scene.coroutines import run_to_completion
from Testing.imaging.writers import create_ct_slices, crop_mediastinum, save_datasets
from Testing.scene.phantoms import create_warp, set_parent_transform

TILT = 0.25


@pytest.fixture
def tilted(sample_ct, tmp_path, monkeypatch):
    return loaded(crop_mediastinum(sample_ct), TILT, tmp_path, monkeypatch)


def loaded(upright, tilt, tmp_path, monkeypatch, **attributes):
    """The review of a volume whose matrix ignores the gantry's tilt, and the CT as the readers give it."""
    matrix = upright.ijk_to_ras.copy()
    matrix[1, 2] = tilt * matrix[2, 2]
    folder = save_datasets(tmp_path / "ct", create_ct_slices(Image(upright.array, matrix), **attributes))
    files = {pydicom.dcmread(file).SOPInstanceUID: str(file) for file in sorted(folder.iterdir())}
    monkeypatch.setattr(slicer, "dicomDatabase", SimpleNamespace(fileForInstance=files.get), raising=False)
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    volume = volumes.add_volume(logic.scene, Image(upright.array, upright.ijk_to_ras), "CT")
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(files))
    return logic, logic.get_review(volume), read_ct(folder)


def add_acquisition_transform(review, ct):
    return set_parent_transform(
        review.volume, create_warp(ct, lambda ras: (ras[..., 2:] - ct.ijk_to_ras[2, 3]) * (0, TILT, 0))
    )


@pytest.mark.parametrize("has_transform", [True, False])
@pytest.mark.parametrize("is_read_again", [False, True])
def test_a_tilted_ct_is_the_readers_image_and_is_shown_where_its_marks_are(tilted, has_transform, is_read_again):
    logic, review, ct = tilted
    if has_transform:
        add_acquisition_transform(review, ct)
    if is_read_again:
        review.image.load()
        review = LymphNodeCADLogic(logic.scene).get_review(review.volume)
    image = review.image.load()
    assert np.array_equal(image.array, ct.array)
    assert image.ijk_to_ras == pytest.approx(ct.ijk_to_ras, abs=1e-3)
    shown = [0.0] * 3
    review.volume.TransformPointToWorld(
        (volumes.get_matrix(review.volume.GetIJKToRASMatrix) @ (9, 9, 20, 1))[:3], shown
    )
    assert shown == pytest.approx(ct.to_ras((9, 9, 20)), abs=1e-3)


@pytest.mark.parametrize("knows_files", [True, False])
def test_dicom_results_of_a_tilted_ct_lie_on_its_own_slices(tilted, tmp_path, knows_files):
    logic, review, ct = tilted
    acquisition = add_acquisition_transform(review, ct)
    if knows_files:
        set_parent_transform(acquisition, np.array([[1.0, 0, 0, 11], [0, 1, 0, 0], [0, 0, 1, 4], [0, 0, 0, 1]]))
    else:
        review.volume.RemoveAttribute("DICOM.instanceUIDs")
    image = review.image.load()
    ball = mask_operations.rasterize_stroke(image, [image.to_ras((40, 30, 12))], 7)
    review.apply_state(review.state.add_finding(edits.create_manual_finding("node", image, ball)))
    run_to_completion(exports.export_dicom_async(logic, review, tmp_path, None if knows_files else tmp_path / "ct"))
    written = highdicom.seg.segread(tmp_path / "seg.dcm")
    uid = pydicom.dcmread(ct.source.dicom_files[12]).SOPInstanceUID
    assert np.argwhere(written.get_pixels_by_source_instance([uid])[0, ..., 0]).mean(0) == pytest.approx((30, 40))
    assert written.pixel_array.sum() == ball.array.sum()


def test_dicom_results_are_refused_under_a_warp_of_the_users(tilted, tmp_path):
    logic, review, ct = tilted
    set_parent_transform(add_acquisition_transform(review, ct), create_warp(ct, lambda ras: np.sin(ras / 20)))
    with pytest.raises(InputError, match="Remove the image's warp"):
        run_to_completion(exports.export_dicom_async(logic, review, tmp_path))


def test_a_report_names_its_detector_and_not_the_series_description(tilted, tmp_path):
    logic, review, _ = tilted
    review.volume.SetName("2: Chest for Mrs Example")
    review.apply_state(ReviewState(detection_run=DetectionRun("an earlier model")))
    run_to_completion(exports.export_report_async(logic, review, tmp_path / "report.html"))
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Marked by an earlier model." in report
    assert "Example" not in report


def test_dicom_results_are_not_filed_with_a_scan_that_only_looks_alike(tilted, tmp_path):
    logic, review, ct = tilted
    noise = np.random.default_rng(0).normal(0, 10, ct.array.shape)
    other = ct.with_array((ct.array + noise).astype(np.int16))
    review = logic.get_review(volumes.add_volume(logic.scene, other, "Another phase"))
    with pytest.raises(InputError, match="not the image that was reviewed"):
        run_to_completion(exports.export_dicom_async(logic, review, tmp_path, tmp_path / "ct"))


def test_a_report_says_that_only_one_region_was_searched_even_after_reopening(tilted, tmp_path):
    logic, review, ct = tilted
    logic.detect(review.volume, box=ct.get_corners())
    reopened = LymphNodeCADLogic(logic.scene)
    run_to_completion(
        exports.export_report_async(reopened, reopened.get_review(review.volume), tmp_path / "report.html")
    )
    assert "Only the ROI was searched." in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_files_that_were_replaced_before_the_first_analysis_are_not_the_volumes(tilted, tmp_path):
    _, review, ct = tilted
    save_datasets(tmp_path / "ct", create_ct_slices(ct.with_array(ct.array + 7), PatientID="other"))
    assert np.array_equal(review.image.load().array, ct.array) and not exports.has_dicom_source(review)


def test_plain_files_that_were_replaced_before_the_first_analysis_are_not_the_volumes(tilted, tmp_path):
    *_, ct = tilted
    files = sorted((tmp_path / "ct").iterdir())
    for own in (ct.array[::-1], ndi.gaussian_filter(ct.array, 1)):
        assert convert_ct_volume(own, ct.ijk_to_ras, files).source.dicom_files
    save_datasets(tmp_path / "ct", create_ct_slices(ct.with_array(ct.array[:, ::-1]), PatientID="other"))
    assert not convert_ct_volume(ct.array, ct.ijk_to_ras, files).source.dicom_files


@pytest.mark.parametrize("series", [2, 3])
def test_dicom_results_find_their_series_in_a_folder_of_several(tilted, tmp_path, series):
    logic, _, ct = tilted
    for number in (2, 3):
        phase = ct.with_array(ct.array + np.random.default_rng(number).integers(-20, 20, ct.array.shape, np.int16))
        slices = create_ct_slices(phase, SeriesNumber=number, SeriesInstanceUID=f"2.25.{number}")
        save_datasets(tmp_path / "study", slices, prefix=f"{number}-")
    review = logic.get_review(volumes.add_volume(logic.scene, read_ct(tmp_path / "study", series=series), "CT"))
    ball = mask_operations.rasterize_stroke(ct, [ct.to_ras((40, 30, 12))], 7)
    review.apply_state(review.state.add_finding(edits.create_manual_finding("node", ct, ball)))
    run_to_completion(exports.export_dicom_async(logic, review, tmp_path, tmp_path / "study"))
    assert pydicom.dcmread(tmp_path / "seg.dcm").ReferencedSeriesSequence[0].SeriesInstanceUID == f"2.25.{series}"


@pytest.mark.parametrize(("tilt", "padding"), [(TILT, None), (0, 1024), (0, None)], ids=["tilted", "padded", "plain"])
def test_a_hardened_registration_stays_and_takes_the_findings_along(sample_ct, tmp_path, monkeypatch, tilt, padding):
    upright = crop_mediastinum(sample_ct)
    upright.array[:, :6] = 0
    _, review, ct = loaded(upright, tilt, tmp_path, monkeypatch, PixelPaddingValue=padding)
    image = review.image.load()
    ball = mask_operations.rasterize_stroke(image, [image.to_ras((40, 30, 12))], 7)
    review.apply_state(review.state.add_finding(edits.create_manual_finding("node", image, ball)))
    set_parent_transform(
        review.volume, registration := np.array([[1.0, 0, 0, 15], [0, 1, 0, 0], [0, 0, 1.1, 10], [0, 0, 0, 1]])
    )
    review.volume.HardenTransform()
    image = review.image.load()
    assert image.ijk_to_ras == pytest.approx(registration @ ct.ijk_to_ras, abs=1e-3)
    assert np.array_equal(image.array, ct.array)
    review.synchronize_scene()
    volumes.get_array(review.volume)[:, 6:] += 1  # as a filter does
    review.volume.GetImageData().Modified()
    assert review.image.load().ijk_to_ras == pytest.approx(image.ijk_to_ras)
    assert image.to_ijk(review.synchronize_scene().get_finding(1).ras) == pytest.approx((40, 30, 12), abs=1)


@pytest.mark.parametrize("is_head_first", [False, True])
@pytest.mark.parametrize("mirror", [1, -1])
def test_a_registration_that_was_hardened_before_the_first_analysis_stays(tilted, is_head_first, mirror):
    _, review, ct = tilted
    if is_head_first:
        matrix = volumes.get_matrix(review.volume.GetIJKToRASMatrix) * (1, 1, -1, 1)
        matrix[:3, 3] = ct.to_ras((0, 0, len(ct.array) - 1))
        volumes.set_image(review.volume, Image(ct.array[::-1], matrix))
    set_parent_transform(
        review.volume, turn := np.array([[0.8, 0, 0.6, 15], [0, mirror, 0, 0], [-0.6, 0, 0.8, 10], [0, 0, 0, 1]])
    )
    review.volume.HardenTransform()
    assert review.image.load().ijk_to_ras == pytest.approx(turn @ ct.ijk_to_ras, abs=1e-3)


def test_the_note_on_a_lost_geometry_goes_once_a_spacing_is_entered(tilted):
    logic, _, ct = tilted
    review = logic.get_review(volumes.add_volume(logic.scene, Image(ct.array, np.eye(4)), "CT"))
    assert review.image.load().source.notes
    review.volume.SetSpacing(ct.spacing)
    assert not review.image.load().source.notes


def test_a_stretch_that_was_hardened_on_even_slices_before_the_first_analysis_stays(sample_ct, tmp_path, monkeypatch):
    _, review, ct = loaded(crop_mediastinum(sample_ct), 0, tmp_path, monkeypatch)
    set_parent_transform(review.volume, stretch := np.diag([1, 1, 1.1, 1]) + 5 * np.eye(4, k=3))
    review.volume.HardenTransform()
    assert review.image.load().ijk_to_ras == pytest.approx(stretch @ ct.ijk_to_ras, abs=1e-3)
