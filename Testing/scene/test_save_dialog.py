"""Scenes that are saved through Slicer's own File > Save."""

import numpy as np
import pytest
import slicer

from lesioncad import InputError
from lesioncad.scene import LymphNodeCADLogic, bundles, review_nodes, saving
from lesioncad.scene.style import DisplayOptions
from Testing.host.save_dialog import open_without_extension, save_with_dialog
from Testing.scene.phantoms import create_review, create_small_ct

MARKUP_ROLES = ("outlines", "fiducials", "long-1", "short-1")


def is_rendered(node):
    return bool(node.GetDisplayVisibility() and slicer.vtkMRMLFolderDisplayNode.GetHierarchyVisibility(node))


def assert_dialog_saves_everything(logic, output_directory):
    (review,) = logic.get_reviews()
    review.apply_state(review.synchronize_scene().update_assessment(review.state.get_finding(2), status="rejected"))
    review.synchronize_scene()
    scene = open_without_extension(save_with_dialog(logic.scene, output_directory))
    assert np.array_equal(slicer.util.arrayFromVolume(scene.GetFirstNodeByName("CT")), create_small_ct().array)
    assert [
        line.GetNumberOfControlPoints() for line in review_nodes.get_nodes_by_class(scene, "vtkMRMLMarkupsLineNode")
    ] == [2] * 4
    findings = LymphNodeCADLogic(scene).findings(scene.GetFirstNodeByName("CT"))
    assert [finding.review.status for finding in findings] == ["unreviewed", "rejected"]


def test_dialog_writes_all_data_after_logic_save(tmp_path):
    logic, _ = create_review()
    logic.save(tmp_path / "first.mrb")
    assert_dialog_saves_everything(logic, tmp_path)


def test_dialog_writes_all_data_after_failed_logic_save(tmp_path, monkeypatch):
    logic, _ = create_review()
    monkeypatch.setattr(bundles, "repair_scene_file", lambda _: (tmp_path / "missing").read_bytes())
    with pytest.raises(InputError):
        logic.save(tmp_path / "first.mrb")
    assert_dialog_saves_everything(logic, tmp_path)


def test_dialog_writes_all_data_of_loaded_bundle(tmp_path):
    create_review()[0].save(tmp_path / "first.mrb")
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    saving.load_scene(logic.scene, tmp_path / "first.mrb")
    assert_dialog_saves_everything(logic, tmp_path)


@pytest.mark.parametrize("suffix", [".mrml", ".mrb"])
def test_hidden_markups_are_saved_visible(tmp_path, suffix):
    logic, review = create_review()
    review.set_display_options(DisplayOptions(frozenset([1]), is_hidden=True))
    scene = open_without_extension(save_with_dialog(logic.scene, tmp_path, suffix))
    (parameter_node,) = review_nodes.list_parameter_nodes(scene)
    assert [is_rendered(parameter_node.GetNodeReference(role)) for role in MARKUP_ROLES] == [True] * 4
    assert [is_rendered(review.nodes.get_node(role)) for role in MARKUP_ROLES] == [False] * 4


def test_hiding_includes_nodes_moved_out_of_the_folder():
    logic, review = create_review()
    hierarchy = logic.scene.GetSubjectHierarchyNode()
    hierarchy.SetItemParent(hierarchy.GetItemByDataNode(review.nodes.get_node("outlines")), hierarchy.GetSceneItemID())
    for is_hidden in (True, False):
        review.set_display_options(DisplayOptions(is_hidden=is_hidden))
        assert [is_rendered(review.nodes.get_node(role)) for role in MARKUP_ROLES] == [not is_hidden] * 4
