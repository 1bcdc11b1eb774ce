"""The `modified` signal, and reading a review without writing to the scene."""

import gc
import weakref

import numpy as np
import pytest
import slicer

from lesioncad.scene import LymphNodeCADLogic, review_nodes, saving, volumes
from Testing.scene.phantoms import (
    create_review,
    create_small_ct,
    create_sphere_findings,
    erase_half_of_mask,
    get_segment,
    set_parent_transform,
    update_review,
)

TRANSLATION = np.eye(4) + 7 * np.eye(4, k=3)


def drag_caliper(review):
    review.nodes.get_node("long-2").SetNthControlPointPosition(0, (-34, -10, 30))


def overwrite_voxels(review):
    volumes.get_array(review.volume)[:] += 90
    review.volume.GetImageData().Modified()


def copy_segment(review):
    segment = slicer.vtkSegment()
    segment.DeepCopy(get_segment(review, 1))
    review.nodes.get_node("outlines").GetSegmentation().AddSegment(segment)


def edit_through_another_logic(review):
    update_review(LymphNodeCADLogic(review.nodes.scene).get_review(review.volume), 1, note="from a script")


EDITS = {
    "caliper drag": drag_caliper,
    "segment edit": lambda review: erase_half_of_mask(review, 1),
    "segment copy": copy_segment,
    "segment removal": lambda review: review.nodes.get_node("outlines").RemoveSegment(
        review.nodes.get_node("outlines").GetSegmentation().GetNthSegmentID(0)
    ),
    "segmentation removal": lambda review: review.nodes.scene.RemoveNode(review.nodes.get_node("outlines")),
    "parent transform": lambda review: set_parent_transform(review.volume, TRANSLATION),
    "spacing": lambda review: review.volume.SetSpacing(2, 2, 2),
    "voxels": overwrite_voxels,
    "another logic": edit_through_another_logic,
}


def record_signals(logic):
    signals = []
    logic.modified.connect(lambda: signals.append(None))
    return signals


def run_timer(review):
    """Synchronize as a panel does: it reads the nodes only if an observer has marked the review dirty."""
    while review.synchronize_once():
        pass


def get_modified_times(scene):
    return {node.GetID(): node.GetMTime() for node in review_nodes.get_nodes_by_class(scene, "vtkMRMLNode")}


@pytest.mark.parametrize("name", EDITS)
def test_edit_emits_modified_and_is_read_without_polling(name):
    logic, review = create_review()
    initial_state, signals = review.state, record_signals(logic)
    EDITS[name](review)
    assert signals
    run_timer(review)
    assert review.state != initial_state


def test_change_of_a_parent_transform_emits_modified():
    logic, review = create_review()
    transform_node = set_parent_transform(review.volume, np.eye(4))
    run_timer(review)
    signals = record_signals(logic)
    transform_node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(TRANSLATION))
    assert signals


def test_loaded_scene_emits_modified(tmp_path):
    create_review()[0].save(tmp_path / "scene.mrb")
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    signals = record_signals(logic)
    saving.load_scene(logic.scene, tmp_path / "scene.mrb")
    assert signals


def test_synchronizing_an_unchanged_review_emits_nothing():
    logic, review = create_review()
    signals = record_signals(logic)
    review.synchronize_scene()
    assert not signals


def test_scene_does_not_keep_a_discarded_logic_alive():
    logic, review = create_review()
    scene, line = logic.scene, review.nodes.get_node("long-1")
    references = [weakref.ref(logic), weakref.ref(review)]
    del logic, review
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert scene.IsNodePresent(line) and not line.HasObserver(line.PointAddedEvent)


@pytest.mark.parametrize("name", EDITS)
def test_findings_reads_an_edit_without_modifying_any_node(name):
    logic, review = create_review()
    initial_findings = list(review.state.findings)
    EDITS[name](review)
    modified_times = get_modified_times(logic.scene)
    findings = logic.findings(review.volume)
    assert get_modified_times(logic.scene) == modified_times
    assert initial_findings != findings == logic.findings(review.volume) == list(review.synchronize_scene().findings)


def test_findings_does_not_modify_a_loaded_scene(tmp_path):
    saving.write_scene(tmp_path / "scene.mrb", create_small_ct(), create_sphere_findings(create_small_ct()))
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    saving.load_scene(logic.scene, tmp_path / "scene.mrb")
    modified_times = get_modified_times(logic.scene)
    assert len(logic.findings(logic.scene.GetFirstNodeByName("Image"))) == 2
    assert get_modified_times(logic.scene) == modified_times


def test_edits_between_reads_are_all_saved(tmp_path):
    logic, review = create_review()
    erase_half_of_mask(review, 2)
    logic.findings(review.volume)
    drag_caliper(review)
    logic.save(tmp_path / "scene.mrb")
    ((_, (_, finding)),) = saving.read_reviews(tmp_path / "scene.mrb")
    assert finding.review.outline_edited and finding.measurement.long_caliper[0] == (-34, -10, 30)
