from itertools import combinations
from math import dist

import numpy as np
import pytest

from lesioncad import Image, InputError, detect_nodes, node_at, read_ct
from lesioncad.errors import GeometryError
from lesioncad.findings.stations import STATIONS
from lesioncad.imaging.masks import compute_overlap_mm3, contains_point
from lesioncad.models.file import read_card


@pytest.fixture(scope="module")
def all_findings(ct_with_synthetic_nodes):
    return detect_nodes(ct_with_synthetic_nodes[0], 0)


def count_detected(findings, nodes):
    return sum(any(contains_point(node.outline, finding.ras) for finding in findings) for node in nodes)


def test_inserted_nodes_lead_the_list(ct_with_synthetic_nodes, all_findings):
    assert count_detected(all_findings[:6], ct_with_synthetic_nodes[1]) >= 3
    scores = [finding.score for finding in all_findings]
    assert scores == sorted(scores, reverse=True)
    assert 0 <= scores[-1] <= scores[0] <= 1


def test_the_default_list_is_the_full_one_cut_at_the_models_threshold(ct_with_synthetic_nodes, all_findings):
    expected = [(f.ras, f.score) for f in all_findings if f.score >= read_card("nodes").threshold]
    assert [(f.ras, f.score) for f in detect_nodes(ct_with_synthetic_nodes[0])] == expected
    assert 0 < len(expected) < len(all_findings)


def test_eight_threads_give_the_findings_of_one(ct_with_synthetic_nodes, set_thread_count):
    ct, nodes = ct_with_synthetic_nodes
    box, results = [np.subtract(nodes[0].ras, 50), np.add(nodes[0].ras, 50)], []
    for thread_count in (1, 8):
        set_thread_count(thread_count)
        scan = ct.with_array(ct.array)  # without the cached anatomy
        findings = [*detect_nodes(scan, 0, box=box), node_at(scan, nodes[0].ras)]
        results.append([(f.ras, f.score, f.measurement, f.outline.array.tobytes()) for f in findings])
    assert len(results[0]) > 2 and results[0] == results[1]


def test_the_papers_method_finds_nodes_too(ct_with_synthetic_nodes):
    ct, nodes = ct_with_synthetic_nodes
    assert count_detected(detect_nodes(ct, 0, method="paper")[:20], nodes) >= 2


def test_axis_order_direction_origin_and_number_type_do_not_matter(ct_with_synthetic_nodes, all_findings):
    ct = ct_with_synthetic_nodes[0]
    matrix = ct.ijk_to_ras[:, [2, 0, 1, 3]] * [-1, 1, 1, 1]
    matrix[:3, 3] = ct.to_ras((0, 0, len(ct.array) - 1)) + np.array([31.3, -20.1, 7.7])
    reordered = detect_nodes(Image(ct.array[::-1].transpose(1, 2, 0).astype(np.float32), matrix), 0)
    assert [finding.score for finding in reordered] == pytest.approx(
        [finding.score for finding in all_findings], abs=1e-3
    )
    for a, b in zip(reordered[:5], all_findings[:5], strict=True):
        assert np.subtract(a.ras, b.ras) == pytest.approx((31.3, -20.1, 7.7), abs=1e-3)
        assert a.short_axis_mm == pytest.approx(b.short_axis_mm, abs=1e-3)


def test_5_mm_slices_work_and_thicker_ones_are_refused(ct_with_synthetic_nodes):
    ct, nodes = ct_with_synthetic_nodes
    assert count_detected(detect_nodes(thicken_slices(ct, 5))[:8], nodes) >= 2
    tilted = thicken_slices(ct, 5)
    assert detect_nodes(Image(tilted.array, tilted.ijk_to_ras + np.outer([0, 1.3, 0, 0], [0, 0, 1, 0])), 0)
    with pytest.raises(InputError, match=r"7\.5 mm thick"):
        detect_nodes(thicken_slices(ct, 7.5))


def test_a_region_or_a_box_limits_the_search(ct_with_synthetic_nodes, all_findings):
    ct, nodes = ct_with_synthetic_nodes
    assert {"mediastinum", "abdomen"} <= {finding.region for finding in all_findings}
    assert np.mean([finding.region == "abdomen" for finding in detect_nodes(ct, 0, region="abdomen")]) > 0.8
    boxed = detect_nodes(ct, 0, box=[np.subtract(nodes[0].ras, 15), np.add(nodes[0].ras, 15)])
    assert count_detected(boxed[:1], nodes[:1])
    assert all(np.abs(np.subtract(finding.ras, nodes[0].ras)).max() < 30 for finding in boxed)


def create_cylinders(radius_mm, centers_r):
    r, a = np.meshgrid(*[np.arange(-200, 200, 2.0)] * 2)
    distance = np.min([np.hypot(r - center, a) for center in centers_r], axis=0)
    plane = np.select([distance < 14, distance < radius_mm - 12, distance < radius_mm], [700, 45, -90], -1000)
    return Image(np.repeat(plane[None], 60, 0).astype(np.int16), np.diag([2, 2, 3, 1]))


@pytest.mark.parametrize("ct", [create_cylinders(80, [0]), create_cylinders(85, [-84, 84])], ids=["head", "thighs"])
def test_a_scan_without_chest_or_abdomen_is_refused(ct):
    with pytest.raises(InputError, match="No chest or abdomen"):
        detect_nodes(ct)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"region": "neck"}, "no region"),
        ({"method": "deep"}, "method must be"),
        ({"min_score": float("nan")}, "from 0 to 1"),
        ({"box": [(900, 900, 900), (950, 950, 950)]}, "no part of the scan"),
        ({"box": [1, 2, 3]}, "RAS points"),
        ({"model": "missing.npz"}, "no model file"),
    ],
)
def test_a_wrong_option_is_refused(sample_ct, options, cause):
    with pytest.raises(InputError, match=cause):
        detect_nodes(sample_ct, **options)


def test_values_that_are_no_hounsfield_units_are_refused(sample_ct):
    with pytest.raises(InputError, match="Hounsfield"):
        detect_nodes(sample_ct.with_array(np.abs(sample_ct.array[::4, ::4, ::4])))


def test_a_scan_that_was_clipped_to_a_window_is_refused(sample_ct):
    with pytest.raises(InputError, match="clipped at -160 HU"):
        detect_nodes(sample_ct.with_array(sample_ct.array.clip(-160, 240)))


def thicken_slices(ct, slice_mm):
    count = round(slice_mm / ct.spacing[2])
    slabs = ct.array[: len(ct.array) // count * count].reshape(-1, count, *ct.array.shape[1:])
    matrix = ct.ijk_to_ras * [1, 1, count, 1]
    matrix[:3, 3] = ct.to_ras((0, 0, (count - 1) / 2))
    return Image(slabs.mean(1).astype(np.int16), matrix)


def test_no_voxel_belongs_to_two_findings(all_findings):
    assert max(compute_overlap_mm3(a.outline, b.outline) for a, b in combinations(all_findings, 2)) == 0


def test_each_inserted_node_gets_a_station(ct_with_synthetic_nodes, all_findings):
    hits = [finding for finding in all_findings if count_detected([finding], ct_with_synthetic_nodes[1])]
    assert hits
    assert all(finding.suggested_station in STATIONS and finding.suggested_station for finding in hits)


def insert_ellipsoid(ct, center):
    """Return a copy of `ct` with a node of 18 x 14 x 16 mm."""
    ct = ct.with_array(ct.array.copy())
    box = ct.compute_bounding_box([np.subtract(center, 20), np.add(center, 20)])
    offsets = ct.to_ras(np.moveaxis(np.mgrid[box][::-1], 0, -1)) - center
    opacity = ((1 - np.linalg.norm(offsets / (9, 7, 8), axis=-1)) * 5 + 0.5).clip(0, 1)
    ct.array[box] = ct.array[box] * (1 - opacity) + opacity * np.random.default_rng(0).normal(50, 15, opacity.shape)
    return ct


@pytest.fixture(scope="module")
def chest_ct(shared_data):
    return read_ct(shared_data / "ct" / "MSB-01068")


def test_an_axillary_node_is_detected(chest_ct):
    center = (-126, 27, -76.5)
    regions = [node.region for node in detect_nodes(insert_ellipsoid(chest_ct, center)) if dist(node.ras, center) < 9]
    assert regions == ["axilla"]


def test_a_node_that_the_last_slice_cuts_is_detected(chest_ct):
    center = (23, 15, -91.5)
    ct = insert_ellipsoid(chest_ct, center).crop(np.s_[: round(chest_ct.to_ijk(center)[2]) + 2, :, :])
    assert any(dist(node.ras, center) < 9 for node in detect_nodes(ct))


@pytest.mark.parametrize("flip", [(1, -1, 1, 1), (1, 1, -1, 1)], ids=["front and back", "head and foot"])
def test_a_flipped_scan_is_rejected(sample_ct, flip):
    with pytest.raises(GeometryError):
        detect_nodes(Image(sample_ct.array, np.diag(flip) @ sample_ct.ijk_to_ras))
