from dataclasses import replace

import pytest

from lesioncad import Finding, refine_finding
from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.review import Review
from lesioncad.imaging.masks import contains_point
from Testing.nodes.phantoms import RAS, create_ball, create_scan, measure_dice

NODE, NEIGHBOR = create_ball((18, 16, 18)), create_ball(14, (15, 0, 0))
CT = create_scan((NODE, 55), (NEIGHBOR, 55))


def create_finding(mask):
    return Finding.from_mask("node", 0.7, CT, CT.with_array(mask))


def test_an_include_point_adds_the_missing_part():
    refined = refine_finding(CT, create_finding(NODE & (RAS[..., 0] > -1)), include=[(-5, 0, 0)])
    assert measure_dice(refined, CT, NODE) > 0.88


def test_an_include_point_adds_a_touching_neighbor():
    refined = refine_finding(CT, create_finding(NODE), include=[(15, 0, 0)])
    assert measure_dice(refined, CT, NODE | NEIGHBOR) > 0.88


def test_an_exclude_point_removes_a_touching_neighbor():
    refined = refine_finding(CT, create_finding(NODE | NEIGHBOR), exclude=[(15, 0, 0)])
    assert measure_dice(refined, CT, NODE) > 0.88


def test_the_prompts_overrule_the_image():
    refined = refine_finding(CT, create_finding(NODE), include=[(0, 11, 0)], exclude=[(0, -5, 0)])
    assert contains_point(refined.outline, (0, 11, 0))
    assert not contains_point(refined.outline, (0, -5, 0))


def test_the_id_score_and_review_are_kept():
    finding = replace(create_finding(NODE), review=Review("accepted"))
    refined = refine_finding(CT, finding, include=[(15, 0, 0)])
    assert (refined.id, refined.score, refined.review) == (finding.id, 0.7, finding.review)
    assert refined.long_axis_mm > finding.long_axis_mm + 8


def test_an_include_point_outside_the_scan_is_rejected():
    with pytest.raises(InvalidArgumentError):
        refine_finding(CT, create_finding(NODE), include=[(500, 0, 0)])
