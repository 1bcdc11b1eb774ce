"""The Logic classes on a bare scene and through the real worker, compared with the functions that they call."""

import subprocess
import sys

import numpy as np
import pytest
import slicer

import lesioncad
from lesioncad.scene import LymphNodeCADLogic, MammoChaosSegLogic, volumes
from Testing.scene.phantoms import create_warp, set_parent_transform

TRANSLATION = np.array([[1.0, 0, 0, 30], [0, 1, 0, -20], [0, 0, 1, 0], [0, 0, 0, 1]])


def add_plain_volume(logic, image):
    """Add a volume without a display node, as a script would."""
    volume = logic.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    volumes.set_image(volume, image)
    return volume


def count_markups(scene):
    """Return the numbers of fiducials, segments and caliper pairs."""
    return (
        scene.GetFirstNodeByClass("vtkMRMLMarkupsFiducialNode").GetNumberOfControlPoints(),
        scene.GetFirstNodeByClass("vtkMRMLSegmentationNode").GetSegmentation().GetNumberOfSegments(),
        scene.GetNumberOfNodesByClass("vtkMRMLMarkupsLineNode") // 2,
    )


def assert_findings_equal(actual, expected):
    actual_values, expected_values = (
        np.array([(*finding.ras, finding.score, finding.short_axis_mm) for finding in findings])
        for findings in (actual, expected)
    )
    assert actual_values == pytest.approx(expected_values, abs=1e-4)


@pytest.fixture(scope="module")
def detected_scene(ct_with_synthetic_nodes):
    """A Logic, its translated volume and the result of `detect`. Tests must leave the listed lesions unchanged."""
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    volume = add_plain_volume(logic, ct_with_synthetic_nodes[0])
    set_parent_transform(volume, TRANSLATION)
    findings = logic.detect(volume)
    assert findings
    return logic, volume, findings


def test_detect_matches_detect_nodes_in_world_coordinates(detected_scene, ct_with_synthetic_nodes):
    ct, _ = ct_with_synthetic_nodes
    expected = lesioncad.detect_nodes(lesioncad.Image(ct.array, TRANSLATION @ ct.ijk_to_ras))
    assert_findings_equal(detected_scene[2], expected)


def test_repeated_detect_keeps_numbers_and_markups(detected_scene):
    logic, volume, findings = detected_scene
    logic.detect(volume)
    assert [finding.review.number for finding in logic.findings(volume)] == list(range(1, len(findings) + 1))
    assert count_markups(logic.scene) == (len(findings),) * 3


def test_detect_in_a_box_keeps_the_findings_outside(detected_scene):
    logic, volume, findings = detected_scene
    expected_ids = [finding.id for finding in logic.findings(volume)]
    logic.detect(volume, min_score=1, box=np.add(findings[0].ras, [[-15], [15]]))
    assert [finding.id for finding in logic.findings(volume)] == expected_ids


def test_detect_at_a_listed_lesion_adds_nothing(detected_scene):
    logic, volume, findings = detected_scene
    assert logic.detect_at(volume, findings[0].ras) is not None
    assert count_markups(logic.scene) == (len(findings),) * 3


def test_detect_at_air_returns_none(detected_scene, ct_with_synthetic_nodes):
    logic, volume, _ = detected_scene
    assert logic.detect_at(volume, ct_with_synthetic_nodes[0].to_ras((5, 5, 5)) + TRANSLATION[:3, 3]) is None


def test_detect_at_under_a_warp(ct_with_synthetic_nodes):
    def compute_displacement(ras):
        return (4, 0, 0) * np.sin(np.asarray(ras)[..., 1:2] / 80)

    ct, (node, *_) = ct_with_synthetic_nodes
    cropped = ct.crop(ct.compute_bounding_box([np.subtract(node.ras, 60), np.add(node.ras, 60)]))
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    volume = add_plain_volume(logic, cropped)
    set_parent_transform(volume, create_warp(cropped, compute_displacement))
    unwarped = lesioncad.node_at(cropped, node.ras)
    finding = logic.detect_at(volume, node.ras + compute_displacement(node.ras))
    assert finding.ras == pytest.approx(unwarped.ras + compute_displacement(unwarped.ras), abs=2.6)
    assert finding.short_axis_mm == pytest.approx(unwarped.short_axis_mm, abs=2)


@pytest.fixture(scope="module")
def breast_lesions(sample_mammogram):
    return lesioncad.detect_breast_lesions(sample_mammogram, 0)[:3]


def test_detect_matches_detect_breast_lesions(sample_mammogram, breast_lesions):
    logic = MammoChaosSegLogic(slicer.vtkMRMLScene())
    findings = logic.detect(add_plain_volume(logic, sample_mammogram), breast_lesions[-1].score - 1e-4)
    assert_findings_equal(findings[:3], breast_lesions)


def test_detect_study_matches_analyze_study(sample_mammogram):
    logic = MammoChaosSegLogic(slicer.vtkMRMLScene())
    study = logic.detect_study([add_plain_volume(logic, sample_mammogram)])
    (expected,) = lesioncad.analyze_study([sample_mammogram]).findings
    assert expected
    assert_findings_equal(study.findings[0], expected)


def test_detect_at_matches_mass_at(sample_mammogram, breast_lesions):
    logic, ras = MammoChaosSegLogic(slicer.vtkMRMLScene()), breast_lesions[0].ras
    finding = logic.detect_at(add_plain_volume(logic, sample_mammogram), ras)
    assert_findings_equal([finding], [lesioncad.mass_at(sample_mammogram, ras)])
    assert count_markups(logic.scene) == (1, 1, 1)


@pytest.mark.parametrize(
    "create_volume",
    [
        lambda logic: None,
        lambda logic: logic.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"),
        lambda logic: add_plain_volume(logic, lesioncad.Image(np.ones((1, 64, 64), np.int16), np.eye(4))),
    ],
    ids=["none", "empty", "single slice"],
)
def test_volume_that_is_not_a_ct_is_rejected(create_volume):
    logic = LymphNodeCADLogic(slicer.vtkMRMLScene())
    with pytest.raises(lesioncad.InputError):
        logic.detect(create_volume(logic))


def test_logic_classes_are_reachable_from_the_package():
    script = "import lesioncad; print(lesioncad.scene.LymphNodeCADLogic.__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "LymphNodeCADLogic"
