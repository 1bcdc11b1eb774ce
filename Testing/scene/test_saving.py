"""Writing and reading .mrb scenes."""

import os
import resource
import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest
import slicer
from scipy import ndimage

from lesioncad import Image
from lesioncad.errors import CorruptFileError, InputError, InvalidArgumentError, NewerFormatError, UnsupportedInputError
from lesioncad.imaging.image import SourceMetadata
from lesioncad.review import edits, mask_operations
from lesioncad.scene import LymphNodeCADLogic, review_nodes, saving, volumes
from Testing.scene.phantoms import (
    create_review,
    create_small_ct,
    create_sphere_findings,
    serialize_findings,
    set_parent_transform,
    update_review,
)

INVALID_REVIEWS = [('"format": 3', NewerFormatError), ('"format" 2', CorruptFileError)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scène 1.mrb"


def create_edited_review():
    logic, review = create_review()
    update_review(review, 1, is_target=True, station="4R", note='<b>é "&amp;" =1+1\n%20;')
    dragged = edits.replace_caliper(review.state.get_finding(2), "short", ((-34, -26, 30), (-34, -33, 30)))
    review.apply_state(review.state.update_assessment(dragged, status="rejected"))
    return logic, review


def create_invalid_review(format_entry):
    """Return a Logic, and the parameter node in whose text `format_entry` has replaced the format version."""
    logic, review = create_review()
    parameter_node = review.nodes.get_parameter_node()
    parameter_node.SetParameter("review", review.stored_text.replace('"format": 2', format_entry))
    return logic, parameter_node


def read_findings(path):
    ((_, findings),) = saving.read_reviews(path)
    return findings


def test_written_scene_opens_without_any_registered_module(path):
    ct = create_small_ct()
    findings = create_sphere_findings(ct)
    saving.write_scene(path, ct, findings)
    scene, cache_manager, io_manager = slicer.vtkMRMLScene(), slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache_manager.SetRemoteCacheDirectory(str(path.parent))
    io_manager.SetCacheManager(cache_manager)
    scene.SetCacheManager(cache_manager)
    scene.SetDataIOManager(io_manager)
    assert scene.ReadFromMRB(str(path), True)
    points = slicer.util.arrayFromMarkupsControlPoints(scene.GetFirstNodeByClass("vtkMRMLMarkupsFiducialNode"))
    assert points == pytest.approx(np.array([finding.ras for finding in findings]))
    assert scene.GetFirstNodeByClass("vtkMRMLSegmentationNode").GetSegmentation().GetNumberOfSegments() == 2
    lines = review_nodes.get_nodes_by_class(scene, "vtkMRMLMarkupsLineNode")
    expected_mm = np.ravel([(finding.long_axis_mm, finding.short_axis_mm) for finding in findings])
    assert [line.GetLineLengthWorld() for line in lines] == pytest.approx(expected_mm)
    assert np.array_equal(slicer.util.arrayFromVolume(scene.GetFirstNodeByName("Image")), ct.array)


def test_written_scene_is_saved_again_with_json_markups(path):
    saving.write_scene(path, create_small_ct(), create_sphere_findings(create_small_ct()))
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    saving.load_scene(logic.scene, path)
    logic.save(path)
    with zipfile.ZipFile(path) as archive:
        assert sum(name.endswith(".mrk.json") for name in archive.namelist()) == 5


@pytest.mark.parametrize(
    "matrix",
    [np.diag([-1, 1, 2, 1]), [[-1, 0, 0, 0], [0, -1, 0.5, 0], [0, 0, 2, 0], [0, 0, 0, 1]]],
    ids=["mirrored", "tilted"],
)
def test_findings_round_trip_on_their_voxels(path, matrix):
    axial_ct = create_small_ct()
    ct = Image(axial_ct.array, matrix)
    movement = ct.ijk_to_ras @ axial_ct.ras_to_ijk
    expected = [edits.transform_finding(finding, ct, movement) for finding in create_sphere_findings(axial_ct)]
    saving.write_scene(path, ct, expected)
    ((image, findings),) = saving.read_reviews(path)
    assert [finding.measurement for finding in findings] == [finding.measurement for finding in expected]
    assert np.array_equal(image.array == 50, sum(finding.mask_on(image) for finding in findings))


def test_a_left_handed_image_opens_without_unsaved_changes(path):
    ct = Image(create_small_ct().array, np.diag([-1, 1, 2, 1]))
    movement = ct.ijk_to_ras @ create_small_ct().ras_to_ijk
    findings = [edits.transform_finding(finding, ct, movement) for finding in create_sphere_findings(create_small_ct())]
    saving.write_scene(path, ct, findings)
    with saving.open_reviews(path) as (review,):
        assert not review.has_unsaved_changes
        assert np.array_equal(review.image.load().to_canonical().array, ct.to_canonical().array)


def test_saving_leaves_the_volume_its_voxels_and_stores_any_source_format_as_nrrd(path):
    logic, review = create_review()
    review.volume.AddDefaultStorageNode(str(path.with_name("source.nii.gz")))
    image = review.image.load()
    logic.save(path)
    assert review.image.get_if_loaded() is image
    assert review.volume.GetStorageNode().GetFileName().endswith("source.nii.gz")
    assert np.array_equal(saving.read_reviews(path)[0][0].array, image.array)


def test_edited_review_round_trips_with_its_ids(path):
    logic, review = create_edited_review()
    logic.save(path)
    assert serialize_findings(read_findings(path)) == serialize_findings(review.state.findings)


def test_review_round_trips_through_a_scene_with_the_same_node_ids(path):
    logic, review = create_edited_review()
    set_parent_transform(review.volume, np.diag([1.0, 1, 1.5, 1]))
    logic.save(path)
    other_logic, other_review = create_review()
    saving.load_scene(other_logic.scene, path)
    other_logic.save(path)
    (_, other_findings), (image, findings) = saving.read_reviews(path)
    assert serialize_findings(other_findings) == serialize_findings(other_review.state.findings)
    assert serialize_findings(findings) == serialize_findings(review.state.findings)
    assert image.spacing == pytest.approx((1, 1, 3))


def test_review_without_findings_round_trips(path):
    logic, review = create_review()
    review.apply_state(review.state.remove_findings([1, 2]))
    logic.save(path)
    assert read_findings(path) == []


def test_source_metadata_round_trips(path):
    ct = create_small_ct()
    ct.source = SourceMetadata(slice_mm=7, notes=("Simulated nodes were inserted.",))
    saving.write_scene(path, ct, [])
    ((image, _),) = saving.read_reviews(path)
    assert image.source == ct.source


def test_drag_saved_without_the_extension_is_read(path):
    logic, review = create_review()
    for index, position in enumerate([(-34, -20, 30), (-34, -41, 30)]):
        review.nodes.get_node("long-2").SetNthControlPointPosition(index, position)
    assert logic.scene.WriteToMRB(str(path))
    assert read_findings(path)[1].long_axis_mm == pytest.approx(21)


def test_saving_after_resampling_changes_no_measurement(path):
    logic, review = create_review()
    original_axes_mm = [(finding.long_axis_mm, finding.short_axis_mm) for finding in review.state.findings]
    voxels = ndimage.affine_transform(review.image.load().array, [0.5, 0.7, 0.7], output_shape=(47, 68, 68), order=1)
    volumes.set_image(review.volume, Image(voxels, np.diag([-0.7, -0.7, 1, 1])))
    image = review.image.load()
    mask = mask_operations.rasterize_stroke(image, [(-35, -10, 30)], 4.6)
    review.apply_state(review.synchronize_scene().add_finding(edits.create_manual_finding("node", image, mask)))
    expected = serialize_findings(review.synchronize_scene().findings)
    logic.save(path)
    assert [(entry["long_axis_mm"], entry["short_axis_mm"]) for entry in expected[:2]] == original_axes_mm
    assert serialize_findings(logic.findings(review.volume)) == serialize_findings(read_findings(path)) == expected


@pytest.mark.parametrize("box", [np.s_[:, :23, :23], np.s_[:, :, 10:]], ids=["one outside", "one clipped"])
@pytest.mark.parametrize("offset_mm", [0, 0.3])
def test_findings_beyond_a_crop_move_with_the_volume_unchanged(path, box, offset_mm):
    logic, review = create_review()
    cropped = review.image.load().crop(box)
    volumes.set_image(review.volume, Image(cropped.array, cropped.ijk_to_ras + offset_mm * np.eye(4, k=3)))
    original_findings = review.synchronize_scene().findings
    set_parent_transform(review.volume, np.eye(4) + 15 * np.eye(4, k=3))
    logic.save(path)
    for findings in (logic.findings(review.volume), read_findings(path)):
        for original, moved in zip(original_findings, findings, strict=True):
            assert np.subtract(moved.ras, original.ras) == pytest.approx((15, 0, 0), abs=1e-3)
            assert moved.short_axis_mm == pytest.approx(original.short_axis_mm)
            assert moved.long_axis_mm == pytest.approx(original.long_axis_mm)


def test_reset_hierarchy_is_resolved_before_saving(path):
    logic, _ = create_review()
    logic.scene.GetSubjectHierarchyNode().Reset(None)  # as closing a scene may do
    logic.save(path)
    assert b"UnresolvedItems" not in path.read_bytes()


def test_data_file_names_are_distinct_ignoring_case(path):
    logic, review = create_review()
    review.volume.SetName("2: Abdomen")
    volumes.add_volume(logic.scene, create_small_ct(), "2: ABDOMEN")
    for _ in range(2):
        logic.save(path)
        with zipfile.ZipFile(path) as archive:
            assert len({name.lower() for name in archive.namelist()}) == len(archive.namelist())


@pytest.mark.parametrize(("format_entry", "error_type"), INVALID_REVIEWS)
def test_invalid_review_is_rejected(format_entry, error_type):
    logic, parameter_node = create_invalid_review(format_entry)
    with pytest.raises(error_type):
        logic.detect_at(review_nodes.get_reviewed_volume(parameter_node), (-10, -12, 14))


@pytest.mark.parametrize(("format_entry", "error_type"), INVALID_REVIEWS)
def test_invalid_review_is_saved_unchanged(path, format_entry, error_type):
    logic, parameter_node = create_invalid_review(format_entry)
    expected = parameter_node.GetParameter("review")
    logic.save(path)
    assert parameter_node.GetParameter("review") == expected
    with pytest.raises(error_type):
        saving.read_reviews(path)


def test_truncated_file_is_rejected(path):
    create_review()[0].save(path)
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(CorruptFileError):
        saving.read_reviews(path)


def test_missing_file_is_rejected(path):
    with pytest.raises(CorruptFileError):
        saving.read_reviews(path)


def test_scene_without_a_review_is_rejected(path):
    LymphNodeCADLogic(slicer.vtkMRMLScene()).save(path)
    with pytest.raises(UnsupportedInputError):
        saving.read_reviews(path)


def test_other_extension_is_rejected(path):
    with pytest.raises(InvalidArgumentError):
        LymphNodeCADLogic(slicer.vtkMRMLScene()).save(path.with_suffix(".mrml"))


def test_truncated_xml_does_not_replace_the_existing_file(path):
    logic, _ = create_review()
    path.write_bytes(b"existing")
    logic.scene.SaveSceneToSlicerDataBundleDirectory = lambda root, *_: Path(
        root, f"{Path(root).name}.mrml"
    ).write_text("<MRML>")
    with pytest.raises(InputError):
        logic.save(path)
    assert path.read_bytes() == b"existing"


@pytest.mark.parametrize("max_file_bytes", [100, 20_000, 90_000])
def test_full_disk_does_not_replace_the_existing_file(path, max_file_bytes):
    logic, _ = create_review()
    path.write_bytes(b"existing")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, limits[1]))
    try:
        with pytest.raises(InputError):
            logic.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"existing"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_saving_keeps_the_mode_of_the_existing_file(path):
    path.touch(0o600)
    create_review()[0].save(path)
    assert path.stat().st_mode & 0o777 == 0o600
