"""Matching, prompts and metrics, against known answers."""

import numpy as np
import pytest

import lesioncad
from lesioncad import Finding, Image
from lesioncad.imaging.masks import crop_to_bounding_box
from lesioncad.training.froc import MISSED
from lesioncad.training.nodes.data.conversion import Annotation, LabeledScan
from lesioncad.training.nodes.data.shard_format import PointKind
from lesioncad.training.nodes.evaluation.metrics import compute_metrics
from lesioncad.training.nodes.evaluation.overlays import write_overlay
from lesioncad.training.nodes.evaluation.prompts import find_deepest_point, record_prompts
from lesioncad.training.nodes.evaluation.public_test_set import compute_overlap
from lesioncad.training.nodes.evaluation.records import create_scan_record, record_findings
from lesioncad.training.nodes.matching import BACKGROUND, IGNORED, label_points

CT = Image(np.zeros((40, 40, 200), np.int16), np.eye(4))


def create_mask(start, stop):
    """A box from R = `start` to `stop` - 1, and 11 mm wide around A = S = 20."""
    array = np.zeros(CT.array.shape, bool)
    array[15:26, 15:26, start:stop] = True
    return crop_to_bounding_box(CT.with_array(array))


def create_finding(start, stop, score=0.5, **fields):
    return Finding.from_mask("node", score, CT, create_mask(start, stop), **fields)


def create_annotation(r, short_axis_mm, kind=PointKind.NODE, mask=None):
    return Annotation(kind, np.array([r, 20.0, 20.0]), short_axis_mm, mask)


def label_positions(positions, annotations, is_fully_annotated=True):
    return label_points(np.array([(r, 20, 20) for r in positions]), annotations, is_fully_annotated).tolist()


@pytest.mark.parametrize(("short_axis_mm", "radius_mm"), [(10, 7.5), (np.nan, 7.5), (30, 15)])
def test_a_point_annotation_is_hit_within_its_radius_and_ignored_within_twice_that(short_axis_mm, radius_mm):
    positions = 50 + radius_mm * np.array([0.99, 1.01, 1.99, 2.01])
    assert label_positions(positions, [create_annotation(50, short_axis_mm)]) == [0, IGNORED, IGNORED, BACKGROUND]


def test_a_node_takes_precedence_over_an_ignored_annotation_and_the_nearer_of_two_nodes_wins():
    annotations = [create_annotation(50, 12), create_annotation(60, 12), create_annotation(52, 20, PointKind.IGNORED)]
    assert label_positions([54, 56, 35], annotations) == [0, 1, IGNORED]
    assert label_positions([54, 56, 35], annotations[::-1]) == [2, 1, IGNORED]


def test_only_known_negatives_are_background_in_a_partly_annotated_scan():
    annotations = [create_annotation(50, 12, mask=create_mask(45, 56)), create_annotation(90, 12, PointKind.NEGATIVE)]
    assert label_positions([55, 57, 91], annotations, False) == [0, IGNORED, BACKGROUND]
    assert label_positions([55, 57, 91], annotations) == [0, BACKGROUND, BACKGROUND]


def test_a_record_keeps_each_nodes_best_detection_and_does_not_count_small_nodes():
    annotations = [create_annotation(20, 12), create_annotation(75, 12), create_annotation(190, 26)]
    annotations += [create_annotation(110, 9.4)]
    findings = [
        create_finding(15, 26, 0.4, suggested_station="5 subaortic"),
        create_finding(17, 28, 0.8, suggested_station="7 subcarinal"),
        create_finding(40, 78, 0.6),  # its position is 16 mm from the second node, which its mask contains
        create_finding(105, 116, 0.9),
        create_finding(135, 146, 0.7),
    ]
    scan = LabeledScan("scan", "patient", "test", CT, annotations)
    record = record_findings(scan, findings, ["7 subcarinal"])
    assert [node["score"] for node in record["nodes"]] == [0.8, 0.6, MISSED]
    assert record["nodes"][0]["group"] == record["nodes"][0]["suggested_station"] == "7 subcarinal"
    assert record["false_positive_scores"] == [0.7]

    metrics = compute_metrics([create_scan_record(scan, {"full": record})], threshold=0.65)
    assert metrics["at_default_threshold"] == {"nodes_found": 1, "false_positives_a_scan": 1}
    assert metrics["among_candidates"] == metrics["sensitivity"]["1"]["value"] == 0.667
    by_size = {name: rates["1"]["value"] for name, rates in metrics["sensitivity_by_size"].items()}
    assert by_size == {"10 to 14 mm": 1, "25 mm and more": 0}


def test_overlap_omits_only_the_findings_outside_the_annotated_region():
    findings = [create_finding(20, 30), create_finding(60, 70, region="mediastinum"), create_finding(90, 110)]
    expected = {"covered_fraction": 0.5, "dice": 0.5, "whole_scan_dice": 0.333}
    assert compute_overlap(CT, [create_mask(10, 30)], findings) == expected


def test_the_deepest_point_of_a_single_thick_slice_is_its_center():
    point, _ = find_deepest_point(Image(np.ones((1, 21, 21), bool), np.diag([1, 1, 5, 1])))
    assert point.tolist() == [10, 10, 0]


def test_corrective_clicks_accumulate_in_the_largest_error_and_stop_when_there_is_none(monkeypatch):
    results, prompts = iter([create_finding(40, 75), create_finding(40, 61)]), []

    def refine_finding(ct, finding, include, exclude, model):
        prompts.append(([point[0] for point in include], [point[0] for point in exclude]))
        return next(results)

    monkeypatch.setattr(lesioncad, "node_at", lambda *_, model: create_finding(49, 63))
    monkeypatch.setattr(lesioncad, "refine_finding", refine_finding, raising=False)
    record = record_prompts(CT, create_annotation(50, 11, mask=create_mask(40, 61)), None)
    assert prompts == [([50, 44], []), ([50, 44], [pytest.approx(67.5, abs=0.5)])]
    assert (record["center_dice"], record["corrected_dice"]) == (pytest.approx(24 / 35), 1)


def test_a_click_without_a_result_has_dice_0(monkeypatch):
    monkeypatch.setattr(lesioncad, "node_at", lambda *_, model: None)
    record = record_prompts(CT, create_annotation(50, 11, mask=create_mask(40, 61)), None)
    assert {record["center_dice"], record["corrected_dice"], *record["random_dice"]} == {0}
    assert set(record["short_axis_errors_mm"]) == {-11}


def test_an_overlay_exists_only_while_there_is_something_to_show(tmp_path):
    scan, path = LabeledScan("scan", "patient", "test", CT), tmp_path / "overlays" / "scan.png"
    write_overlay(path, scan, [create_finding(20, 30)], 0.4)
    assert path.read_bytes().startswith(b"\x89PNG")
    write_overlay(path, scan, [create_finding(20, 30)], 0.6)
    assert not path.exists()
