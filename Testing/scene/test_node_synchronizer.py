"""Synchronization of a review with its segments, fiducials and calipers."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk

from lesioncad.findings.json_file import finding_to_dict
from lesioncad.imaging.masks import compute_dice
from lesioncad.review import edits, mask_operations
from lesioncad.scene import LymphNodeCADLogic, review_nodes, saving, segments, volumes
from Testing.scene.phantoms import create_review, erase_half_of_mask, get_segment, get_segment_mask, update_review


@pytest.fixture
def review():
    return create_review()[1]


def get_segmentation(review):
    return review.nodes.get_node("outlines").GetSegmentation()


def get_finding(review, number):
    return review.synchronize_scene().get_finding(number)


def save_editor_state(review):
    """Return the Segment Editor's undo history, with the current segments saved in it."""
    history = slicer.vtkSegmentationHistory()
    history.SetSegmentation(get_segmentation(review))
    history.SaveState()
    return history


def drag_short_axis(review, length_mm):
    line = review.nodes.get_node("short-1")
    line.SetNthControlPointPosition(1, np.add(line.GetNthControlPointPosition(0), (length_mm, 0, 0)))


def test_fiducials_are_at_the_findings(review):
    points = slicer.util.arrayFromMarkupsControlPoints(review.nodes.get_node("fiducials"))
    assert points == pytest.approx(np.array([finding.ras for finding in review.state.findings]))


def test_segment_has_the_mask_and_the_code(review):
    assert compute_dice(get_segment_mask(review, 2), get_finding(review, 2).outline) == pytest.approx(1)
    assert "SCT^59441001" in get_segment(review, 2).GetTerminology()


@pytest.mark.parametrize("axis", edits.AXES)
def test_line_has_the_length_of_its_axis(review, axis):
    line = review.nodes.scene.GetFirstNodeByName(f"2 {axis} axis")
    assert line.GetLineLengthWorld() == pytest.approx(getattr(get_finding(review, 2), f"{axis}_axis_mm"))


@pytest.mark.parametrize("role", ["fiducials", "outlines", "long-1"])
def test_node_is_in_a_folder_under_the_volume(review, role):
    hierarchy = review.nodes.scene.GetSubjectHierarchyNode()
    folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(review.nodes.get_node(role)))
    assert hierarchy.GetItemDataNode(hierarchy.GetItemParent(folder)) is review.volume


def test_segment_exports_on_the_volumes_grid(review):
    node, segment_ids = review.nodes.get_node("outlines"), vtk.vtkStringArray()
    segment_ids.InsertNextValue(segments.get_segment_ids_by_number(node)[1])
    labelmap = review.nodes.scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    slicer.vtkSlicerSegmentationsModuleLogic.ExportSegmentsToLabelmapNode(node, segment_ids, labelmap, review.volume)
    expected = get_finding(review, 1).mask_on(review.image.load())
    assert np.array_equal(slicer.util.arrayFromVolume(labelmap) > 0, expected)


def test_segment_edit_updates_the_measurement_and_the_line(review):
    erase_half_of_mask(review, 1)
    finding = get_finding(review, 1)
    assert finding.review.outline_edited
    assert finding.short_axis_mm == pytest.approx(9, abs=0.5)
    assert review.nodes.get_node("short-1").GetLineLengthWorld() == pytest.approx(finding.short_axis_mm)


def test_segment_edit_keeps_the_segment_and_the_finding_id(review):
    segment, finding_id = get_segment(review, 1), get_finding(review, 1).id
    erase_half_of_mask(review, 1)
    assert get_finding(review, 1).id == finding_id
    assert get_segment(review, 1) is segment


def test_undo_reverts_a_segment_edit(review):
    original = get_finding(review, 1)
    erase_half_of_mask(review, 1)
    review.synchronize_scene()
    review.undo()
    assert get_finding(review, 1) is original
    assert compute_dice(get_segment_mask(review, 1), original.outline) == pytest.approx(1)


def test_caliper_drag_is_one_undo_step(review):
    for length_mm in (5, 8, 12):
        drag_short_axis(review, length_mm)
        review.synchronize_once()  # the mouse moves again before all nodes are written
    assert get_finding(review, 1).short_axis_mm == pytest.approx(12)
    assert len(review.undo_stack) == 2  # the detection and the drag


def test_dragged_caliper_survives_a_segment_edit(review):
    drag_short_axis(review, 12)
    review.synchronize_scene()
    erase_half_of_mask(review, 1)
    assert get_finding(review, 1).short_axis_mm == pytest.approx(12)


def test_reset_moves_a_dragged_line_back(review):
    expected_mm = get_finding(review, 1).short_axis_mm
    drag_short_axis(review, 12)
    finding = edits.reset_calipers(get_finding(review, 1), review.image.load())
    review.apply_state(review.state.replace_finding(finding))
    review.synchronize_scene()
    assert review.nodes.get_node("short-1").GetLineLengthWorld() == pytest.approx(expected_mm)


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("shift_mm", [(0, 0, 9), (2, 0, -0.7), (3, 1, 30)])
def test_endpoint_dragged_out_of_plane_stays_on_its_slice(review, index, shift_mm):
    line = review.nodes.get_node("short-2")
    expected = slicer.util.arrayFromMarkupsControlPoints(line)
    line.SetNthControlPointPosition(index, expected[index] + shift_mm)
    expected[index, :2] += shift_mm[:2]
    assert np.array(get_finding(review, 2).measurement.short_caliper) == pytest.approx(expected)
    assert slicer.util.arrayFromMarkupsControlPoints(line) == pytest.approx(expected)


def test_painted_segment_becomes_a_finding(review):
    segmentation = get_segmentation(review)
    segment = segmentation.GetSegment(segmentation.AddEmptySegment())
    assert len(review.synchronize_scene().findings) == 2
    mask = mask_operations.rasterize_stroke(review.image.load(), [(-36, -10, 10)], 6)
    labelmap = slicer.vtkOrientedImageData()
    volumes.set_voxels(labelmap, mask.array.astype(np.uint8) * segment.GetLabelValue())
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(mask.ijk_to_ras))
    segment.AddRepresentation("Binary labelmap", labelmap)
    finding = get_finding(review, 3)
    assert (finding.origin, finding.ras, segment.GetName()) == ("drawn", (-36, -10, 10), "Node 3")
    assert get_segment(review, 3) is segment


def test_copied_segment_becomes_a_finding_with_its_own_id(review):
    segment = slicer.vtkSegment()
    segment.DeepCopy(get_segment(review, 1))
    get_segmentation(review).AddSegment(segment)
    assert len({finding.id for finding in review.synchronize_scene().findings}) == 3
    assert get_segment(review, 3) is segment


def test_deleting_a_segment_removes_its_finding_and_lines(review):
    get_segmentation(review).RemoveSegment(get_segment(review, 1))
    assert [finding.review.number for finding in review.synchronize_scene().findings] == [2]
    assert review.nodes.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsLineNode") == 2


def test_undo_restores_a_deleted_segment(review):
    original = update_review(review, 1, note="keep")
    get_segmentation(review).RemoveSegment(get_segment(review, 1))
    review.synchronize_scene()
    review.undo()
    assert get_finding(review, 1) is original
    assert get_segment_mask(review, 1) is not None


@pytest.mark.parametrize("is_deleted", [True, False], ids=["deleted", "emptied"])
def test_editor_undo_restores_a_finding_with_its_assessment(review, is_deleted):
    original = update_review(review, 1, status="rejected", note="vessel")
    editor_history = save_editor_state(review)
    if is_deleted:
        get_segmentation(review).RemoveSegment(get_segment(review, 1))
    else:
        volumes.get_voxels(labelmap := get_segment(review, 1).GetRepresentation("Binary labelmap"))[:] = 0
        labelmap.Modified()
    assert get_finding(review, 1) is None
    editor_history.RestorePreviousState()
    assert finding_to_dict(get_finding(review, 1)) == finding_to_dict(original)


def test_editor_redo_survives_synchronization(review):
    editor_history = save_editor_state(review)
    erase_half_of_mask(review, 1)
    edited_mm = get_finding(review, 1).short_axis_mm
    editor_history.RestorePreviousState()
    assert get_finding(review, 1).short_axis_mm > edited_mm
    assert editor_history.RestoreNextState()
    assert get_finding(review, 1).short_axis_mm == edited_mm


def test_segment_emptied_and_painted_elsewhere_is_a_new_finding(review):
    update_review(review, 1, is_target=True)
    segment = get_segment(review, 1)
    labelmap = segment.GetRepresentation("Binary labelmap")
    for label_value in (0, segment.GetLabelValue()):
        volumes.set_voxels(labelmap, np.full((2, 4, 4), label_value, np.uint8), (35, 5, 3))
        labelmap.Modified()
        review.synchronize_scene()
    assert (get_finding(review, 3).origin, review.state.targets) == ("drawn", [])


def test_deleting_the_segmentation_clears_the_findings_and_the_run(review):
    review.nodes.scene.RemoveNode(review.nodes.get_node("outlines"))
    assert (review.synchronize_scene().findings, review.state.detection_run) == ((), None)


def test_undo_restores_a_deleted_segmentation(review):
    review.nodes.scene.RemoveNode(review.nodes.get_node("outlines"))
    review.synchronize_scene()
    review.undo()
    assert len(review.synchronize_scene().findings) == get_segmentation(review).GetNumberOfSegments() == 2


@pytest.mark.parametrize("role", ["fiducials", "long-1", "short-2"])
@pytest.mark.parametrize("is_node_removed", [True, False], ids=["node", "control point"])
def test_deleted_markup_is_written_again(review, role, is_node_removed):
    state, node = review.state, review.nodes.get_node(role)
    expected = slicer.util.arrayFromMarkupsControlPoints(node)
    if is_node_removed:
        review.nodes.scene.RemoveNode(node)
    else:
        node.RemoveNthControlPoint(0)
    assert review.synchronize_scene() is state
    assert slicer.util.arrayFromMarkupsControlPoints(review.nodes.get_node(role)) == pytest.approx(expected)


def test_filtering_the_voxels_changes_only_the_mean_value(review):
    original, ct = get_finding(review, 1), review.image.load()
    volumes.set_image(review.volume, ct.with_array(ct.array + np.int16(90)))
    finding = get_finding(review, 1)
    assert (finding.measurement, finding.review) == (replace(original.measurement, mean_value=140), original.review)


def test_renamed_nodes_and_segments_stay_attached(review):
    for named in (*review_nodes.get_nodes_by_class(review.nodes.scene, "vtkMRMLNode"), get_segment(review, 1)):
        named.SetName("custom")
    update_review(review, 1, status="accepted")
    assert review.nodes.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsLineNode") == 4
    assert get_segment(review, 1).GetName() == "custom"


def test_change_by_another_logic_is_loaded(review):
    other_review = LymphNodeCADLogic(review.nodes.scene).get_review(review.volume)
    other_review.apply_state(other_review.synchronize_scene().remove_findings([1]))
    other_review.synchronize_scene()
    assert [finding.review.number for finding in review.synchronize_scene().findings] == [2]


@pytest.mark.parametrize("is_removed", [True, False], ids=["removal", "new mask"])
def test_unwritten_change_after_saving_is_not_reverted(review, tmp_path, is_removed):
    saving.save_scene(review.nodes.scene, tmp_path / "scene.mrb")  # merges the segments into one label map
    image = review.image.load()
    mask = mask_operations.rasterize_stroke(image, [(-34, -30, 30)], 3)
    state = review.state.replace_finding(edits.replace_mask(review.state.get_finding(2), image, mask))
    review.apply_state(state := state.remove_findings([1, 2] if is_removed else []))
    assert review.synchronize_scene() is state


def test_surface_segment_is_read_without_adding_a_label_map(review):
    segmentation = get_segmentation(review)
    segmentation.CreateRepresentation("Closed surface")
    segmentation.SetSourceRepresentationName("Closed surface")
    segmentation.RemoveRepresentation("Binary labelmap")
    rule = slicer.vtkClosedSurfaceToBinaryLabelmapConversionRule()  # the application registers it
    slicer.vtkSegmentationConverterFactory.GetInstance().RegisterConverterRule(rule)
    expected_mm3 = review.state.get_finding(1).measurement.volume_mm3
    assert review.read_state().get_finding(1).measurement.volume_mm3 == pytest.approx(expected_mm3, rel=0.2)
    assert not segmentation.ContainsRepresentation("Binary labelmap")


@pytest.mark.parametrize("seed", range(4))
def test_interleaved_synchronization_never_changes_the_state(review, tmp_path, seed):
    """Without an edit of the nodes, no order of partial writes, reads and saves may be taken for one."""
    rng, image = np.random.default_rng(seed), review.image.load()
    for _ in range(30):
        state, action = review.state, rng.integers(5)
        mask = mask_operations.rasterize_stroke(image, [rng.uniform((-40, -40, 8), (-8, -8, 38))], rng.uniform(3, 6))
        if action == 0 or not state.findings:
            review.apply_state(state.add_finding(edits.create_manual_finding("node", image, mask)))
        elif action == 1:
            review.apply_state(state.replace_finding(edits.replace_mask(state.findings[0], image, mask)))
        elif action == 2:
            review.apply_state(state.remove_findings([state.findings[-1].review.number]))
        else:
            review.undo() if action == 3 else review.redo()
        expected = review.state
        for _ in range(rng.integers(4)):
            review.synchronize_once()
        if rng.random() < 0.15:
            saving.save_scene(review.nodes.scene, tmp_path / "scene.mrb")
        assert review.read_state() is expected
    findings = review.synchronize_scene().findings
    assert get_segmentation(review).GetNumberOfSegments() == len(findings)
    assert review.nodes.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsLineNode") == 2 * len(findings)
    for finding in findings:
        assert compute_dice(get_segment_mask(review, finding.review.number), finding.outline) == pytest.approx(1)
