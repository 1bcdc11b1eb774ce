"""Scenes saved as .mrml, whose data files can be older or newer than the scene file."""

from pathlib import Path

import pytest
import slicer

from lesioncad.scene import LymphNodeCADLogic, review_nodes, saving, volumes
from Testing.scene.phantoms import (
    create_review,
    create_small_ct,
    create_sphere_findings,
    erase_half_of_mask,
    get_segment,
    serialize_findings,
)

UNSTAMPED_SCENE_PATH = Path(__file__).with_name("data") / "format-1.mrb"


def write_mrml(scene, directory, skipped_class=None):
    """Write the scene file, and a data file named after each node that is not of `skipped_class`."""
    scene.SetRootDirectory(str(directory))
    for node in review_nodes.get_nodes_by_class(scene, "vtkMRMLDisplayableNode"):
        if node.GetClassName() != skipped_class and node.AddDefaultStorageNode():
            storage = node.GetStorageNode()
            storage.SetFileName(str(directory / f"{node.GetName()}.{storage.GetDefaultWriteFileExtension()}"))
            assert storage.WriteData(node)
    assert scene.Commit(str(directory / "scene.mrml"))


def read_mrml_findings(directory):
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    logic.scene.SetURL(str(directory / "scene.mrml"))
    assert logic.scene.Import()
    return [serialize_findings(review.synchronize_scene().findings) for review in logic.get_reviews()]


def test_data_files_newer_than_the_scene_keep_their_edits(tmp_path):
    logic, review = create_review()
    write_mrml(logic.scene, tmp_path)
    earlier_scene = (tmp_path / "scene.mrml").read_bytes()
    erase_half_of_mask(review, 1)
    review.nodes.get_node("long-2").SetNthControlPointPosition(0, (-34, -10, 30))
    edited = review.synchronize_scene().findings
    write_mrml(logic.scene, tmp_path)
    (tmp_path / "scene.mrml").write_bytes(earlier_scene)
    ((first, second),) = read_mrml_findings(tmp_path)
    assert first["volume_mm3"] == edited[0].measurement.volume_mm3
    assert second["long_axis_mm"] == pytest.approx(edited[1].long_axis_mm)


def test_caliper_file_of_another_image_is_not_a_drag(tmp_path):
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    saving.load_scene(logic.scene, UNSTAMPED_SCENE_PATH)
    (review,) = logic.get_reviews()
    prior_review = logic.get_review(volumes.add_volume(logic.scene, create_small_ct(), "Prior"))
    prior_review.apply_state(prior_review.state.add_finding(create_sphere_findings(create_small_ct())[1]))
    expected = [serialize_findings(item.synchronize_scene().findings) for item in (review, prior_review)]
    write_mrml(logic.scene, tmp_path)
    assert read_mrml_findings(tmp_path) == expected


def test_older_segmentation_file_is_not_a_deletion(tmp_path):
    logic, review = create_review()
    full_state = review.state
    for state, skipped_class in ((full_state.remove_findings([2]), None), (full_state, "vtkMRMLSegmentationNode")):
        review.apply_state(state)
        review.synchronize_scene()
        write_mrml(logic.scene, tmp_path, skipped_class)
    assert read_mrml_findings(tmp_path) == [serialize_findings(full_state.findings)]


def test_segment_deleted_without_the_extension_is_a_deletion(tmp_path):
    logic, review = create_review()
    review.nodes.get_node("outlines").GetSegmentation().RemoveSegment(get_segment(review, 1))
    write_mrml(logic.scene, tmp_path)
    assert read_mrml_findings(tmp_path) == [serialize_findings(review.state.findings[1:])]
