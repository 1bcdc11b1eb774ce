from dataclasses import replace

import numpy as np
import pytest

import lesioncad
from lesioncad.findings.json_file import finding_from_dict, finding_to_dict
from lesioncad.findings.review import Review
from lesioncad.findings.warning_text import format_warning
from lesioncad.follow_up.correlation import correlate_template
from Testing.follow_up.phantom import SITES, scan_phantom, segment_component, to_follow_up

pytestmark = pytest.mark.usefixtures("threshold_segmenter")


def match_spheres(prior_spheres, spheres, *, kind="node", tracked_count=None, **options):
    prior_ct = scan_phantom(prior_spheres)
    priors = [segment_component(kind, prior_ct, center) for center, _ in prior_spheres[:tracked_count]]
    return lesioncad.match_findings(prior_ct, priors, scan_phantom(spheres, is_follow_up=True, **options))


def test_correlation_matches_weighted_covariance():
    rng = np.random.default_rng(0)
    template, weights, volume = rng.random((3, 4, 5)), rng.random((3, 4, 5)), rng.random((5, 7, 6))
    template[0, 1, 2] = volume[2, 3, 3] = np.nan
    correlation, overlap = correlate_template(template, weights, volume)
    assert correlation.shape == (3, 4, 2)
    for k, j, i in np.ndindex(correlation.shape):
        window = volume[k : k + 3, j : j + 4, i : i + 5]
        is_valid = np.isfinite(window + template)
        covariance = np.cov(template[is_valid], window[is_valid], aweights=weights[is_valid])
        assert correlation[k, j, i] == pytest.approx(covariance[0, 1] / np.sqrt(covariance.diagonal().prod()))
        assert overlap[k, j, i] == pytest.approx(weights[is_valid].sum())


@pytest.mark.parametrize("kind", ["node", "lesion"])
def test_grown_shrunk_resolved_and_unscanned_lesions(kind):
    spheres = [(SITES[0], 11), (SITES[1], 4.5), (SITES[3], 8)]
    matches = match_spheres([(site, 8) for site in SITES], spheres, kind=kind, top_mm=45, tissue_hu=140)
    assert [match.status for match in matches] == ["matched", "matched", "resolved", "out of view"]
    for match, (center, radius_mm) in zip(matches[:2], spheres, strict=False):
        assert (match.finding.id, match.finding.kind, match.finding.origin) == (match.prior.id, kind, "tracked")
        assert np.linalg.norm(match.finding.ras - to_follow_up(center)) < 3
        assert match.finding.long_axis_mm == pytest.approx(2 * radius_mm, abs=2.5)
    assert np.linalg.norm(matches[2].expected_ras - to_follow_up(matches[2].prior.ras)) < 2
    sizes = {lesion.id: lesion.diameter_mm for lesion in lesioncad.create_time_point(matches).lesions}
    assert sizes[matches[2].prior.id] == 0
    assert matches[3].prior.id not in sizes


def test_neighbor_does_not_replace_a_resolved_node():
    node, neighbor = (SITES[0], 5), (SITES[0] + (13, 0, 0), 5)
    (match,) = match_spheres([node, neighbor], [neighbor], tracked_count=1)
    assert (match.status, match.finding) == ("resolved", None)


def test_a_thin_vessel_at_the_rim_does_not_replace_a_resolved_node():
    vessel = [(SITES[0] + (7, 0, height_mm), 2) for height_mm in range(-4, 5)]
    (match,) = match_spheres([(SITES[0], 9)], vessel)
    assert (match.status, match.finding) == ("resolved", None)


@pytest.mark.parametrize(("offset_mm", "expected_status"), [(0, "uncertain"), (9, "resolved")])
def test_tissue_with_a_low_node_score_is_never_a_certain_match(monkeypatch, offset_mm, expected_status):
    def segment_doubtful_node(ct, ras, model=None):
        finding = segment_component("node", ct, ras)
        return finding and finding.with_provenance(score=0.2)

    monkeypatch.setitem(vars(lesioncad), "node_at", segment_doubtful_node)
    (match,) = match_spheres([(SITES[0], 7)], [(SITES[0] + (offset_mm, 0, 0), 4.5)])
    assert match.status == expected_status


def test_displaced_match_is_stored_as_uncertain_until_reviewed():
    (match,) = match_spheres([(SITES[0], 5)], [(SITES[0] + (8, 0, 0), 5)])
    assert match.status == "uncertain"
    finding = finding_from_dict(finding_to_dict(match.finding))
    assert "from the expected position" in finding.provenance.match_uncertainty
    assert finding.provenance.match_uncertainty in format_warning(finding)
    assert not format_warning(replace(finding, review=Review("accepted")))


def test_size_change_from_an_edited_prior_contour_is_uncertain():
    ct = scan_phantom([(SITES[0], 7)])
    generous_prior = segment_component("lesion", scan_phantom([(SITES[0], 11)]), SITES[0])
    (match,) = lesioncad.match_findings(ct, [generous_prior], ct)
    assert match.status == "uncertain"
    assert "does not reproduce its prior size" in match.reason


def test_merged_nodes_are_counted_once():
    matches = match_spheres([(SITES[0] - (7, 0, 0), 5), (SITES[0] + (7, 0, 0), 5)], [(SITES[0], 12)])
    assert sorted(match.status for match in matches) == ["not found", "uncertain"]
    assert all("merged" in match.reason for match in matches)


def test_other_anatomy_gives_no_match():
    (match,) = match_spheres([(SITES[0], 8)], [(SITES[0], 8)], seed=5)
    assert match.status in ("not found", "uncertain")


def test_review_entries_that_hold_over_time_are_inherited():
    ct = scan_phantom([(SITES[0], 8)])
    review = Review("accepted", note="necrotic", station="4R", is_target=True, number=7, outline_edited=True)
    prior = replace(segment_component("node", ct, SITES[0]), review=review)
    (finding,) = lesioncad.track_findings(ct, [prior], ct)
    assert finding.review == Review(station="4R", is_target=True, number=7)
    assert finding.short_axis_mm == prior.short_axis_mm


def test_invalid_findings_are_rejected():
    ct = scan_phantom([(SITES[0], 8)])
    prior = segment_component("node", ct, SITES[0])
    assert lesioncad.track_findings(ct, [], ct) == []
    with pytest.raises(lesioncad.InputError, match="kind"):
        lesioncad.track_findings(ct, [replace(prior, kind="mass")], ct)
    with pytest.raises(lesioncad.InputError, match="outside prior_ct"):
        lesioncad.track_findings(scan_phantom([], is_follow_up=True), [prior], ct)
