import numpy as np
import pytest

from lesioncad import Finding, Image
from lesioncad.errors import GeometryError, InvalidArgumentError
from lesioncad.findings.caliper_checks import format_caliper_warning
from lesioncad.review import edits
from lesioncad.review.mask_operations import rasterize_stroke
from lesioncad.review.state import DetectionRun, ReviewState, replace_review_fields
from Testing.review.phantoms import (
    CT,
    RUN,
    create_detected_state,
    create_detections,
    create_sphere,
    get_scores,
)

MAMMOGRAM = Image(np.ones((1, 200, 200), np.uint16), np.diag([0.1, 0.1, 1, 1]))
X_AXIS = np.array([1, 0, 0])
LONG_CALIPER = ((-11, 0, 0), (11, 0, 0))


def create_tilted_ct(slope):
    return Image(
        np.zeros((20, 80, 80)), [[1, 0, 0, -40], [0, 1, 0, -40], [0, slope, 5, -50 - 40 * slope], [0, 0, 0, 1]]
    )


def create_cluster():
    return Finding.from_mask("calcifications", 0.9, MAMMOGRAM, rasterize_stroke(MAMMOGRAM, [(10, 10, 0)], 5), count=7)


@pytest.mark.parametrize(
    "edit",
    [
        lambda finding: edits.replace_mask(finding, CT, create_sphere(24).outline),
        lambda finding: edits.replace_caliper(finding, "long", ((10, 30, 20), (30, 30, 20))),
        lambda finding: edits.reset_calipers(finding, CT),
        lambda finding: edits.change_kind(finding, CT, "lesion"),
        lambda finding: edits.resample_finding(finding, CT.with_array(CT.array + 1)),
        lambda finding: edits.transform_finding(finding, CT, np.eye(4) + 5 * np.eye(4, k=3)),
        lambda finding: edits.merge_findings([finding, create_sphere(50, 0.95)], CT),
        lambda finding: edits.split_finding(finding, CT, 24 * X_AXIS, X_AXIS)[0],
    ],
    ids=["mask", "caliper", "reset", "kind", "resample", "transform", "merge", "split"],
)
def test_edit_keeps_the_id(edit):
    finding = create_sphere(20)
    assert edit(finding).id == finding.id


def test_merge_combines_notes_and_keeps_the_first_station():
    first = replace_review_fields(create_sphere(20), note="first")
    second = replace_review_fields(create_sphere(50), note="second", station="7")
    review = edits.merge_findings([first, second], CT).review
    assert (review.note, review.station, review.status) == ("first; second", "7", "accepted")


def test_merge_measures_the_union_and_keeps_the_best_score():
    merged = edits.merge_findings([create_sphere(20, 0.7), create_sphere(50, 0.9)], CT)
    assert (merged.long_axis_mm, merged.score) == (pytest.approx(47, abs=0.1), 0.9)


@pytest.mark.parametrize(
    ("higher", "lower"), [("0", "2"), ("0", "3"), ("4A", "0"), ("5", "6"), ("4C", "4A"), ("4A", "4"), ("1", "")]
)
@pytest.mark.parametrize("step", [1, -1])
def test_merge_keeps_the_higher_priority_birads_category(higher, lower, step):
    parts = [
        replace_review_fields(create_sphere(20), birads=lower),
        replace_review_fields(create_sphere(50), birads=higher),
    ]
    review = edits.merge_findings(parts[::step], CT).review
    assert (review.birads, review.note) == (higher, lower and f"A part was BI-RADS {lower}")


def test_merge_rejects_different_kinds():
    with pytest.raises(InvalidArgumentError):
        edits.merge_findings([create_sphere(20), create_sphere(50, kind="lesion")], CT)


def test_merged_finding_suppresses_the_detections_of_its_parts():
    state = create_detected_state()
    state = state.remove_findings([2]).replace_finding(edits.merge_findings(state.findings[:2], CT))
    assert get_scores(state.replace_detections(create_detections(), RUN)) == [0.9, 0.6]


def test_split_inverts_merge():
    parts = [create_sphere(20), create_sphere(50)]
    halves = edits.split_finding(edits.merge_findings(parts, CT), CT, 35 * X_AXIS, X_AXIS)
    assert {half.mask_on(CT).tobytes() for half in halves} == {part.mask_on(CT).tobytes() for part in parts}


def test_split_gives_the_smaller_part_a_new_id():
    larger, smaller = edits.split_finding(create_sphere(20), CT, 24 * X_AXIS, X_AXIS)
    assert smaller.id != larger.id


def test_split_rejects_a_plane_outside_the_mask():
    with pytest.raises(GeometryError):
        edits.split_finding(create_sphere(20), CT, 100 * X_AXIS, X_AXIS)


def test_finding_from_calipers_is_their_spheroid():
    finding = edits.create_finding_from_calipers(
        "node", CT, ((100, 24, 20), (100, 36, 20)), ((90, 30, 20), (110, 30, 20))
    )
    assert (finding.long_axis_mm, finding.short_axis_mm) == (20, 12)
    assert finding.measurement.volume_mm3 == pytest.approx(np.pi / 6 * 20 * 12 * 12, rel=0.03)


def test_stroke_between_distant_points_is_a_capsule():
    mask = rasterize_stroke(CT, [(50, 30, 20), (90, 30, 20)], 6.5)
    assert mask.array.sum() == pytest.approx(np.pi * 6.5**2 * (40 + 6.5 * 4 / 3), rel=0.04)


def test_stroke_outside_the_image_is_rejected():
    with pytest.raises(GeometryError):
        rasterize_stroke(CT, [(-50, 0, 0)], 3)


def test_changing_a_cluster_to_a_mass_clears_its_count():
    assert edits.change_kind(create_cluster(), MAMMOGRAM, "mass").count is None


def test_changed_kind_suppresses_the_original_detection():
    state = ReviewState().replace_detections([create_cluster()], DetectionRun("model"))
    state = state.replace_finding(edits.change_kind(state.get_finding(1), MAMMOGRAM, "mass"))
    state = state.replace_detections([create_cluster()], DetectionRun("model"))
    assert [finding.kind for finding in state.findings] == ["mass"]


@pytest.mark.parametrize("slope", [0, 0.4], ids=["level plane", "acquired plane"])
def test_in_plane_drag_is_unchanged_under_a_gantry_tilt(slope):
    finding = edits.create_finding_from_calipers("node", create_tilted_ct(0.4), LONG_CALIPER, ((0, -5, 0), (0, 5, 0)))
    dragged = np.array([(-11, 0, 0), (11, 6, 6 * slope)])
    assert np.array(edits.constrain_to_slice(finding, "long", dragged)) == pytest.approx(dragged)


def test_mammographic_caliper_is_projected_onto_the_image():
    assert edits.constrain_to_slice(create_cluster(), "long", ((5, 10, 3), (15, 10, 9))) == ((5, 10, 0), (15, 10, 0))


@pytest.mark.parametrize(
    ("slope", "short_caliper", "has_warning"),
    [
        (0, ((0, -7, 0), (0, 7, 0)), False),
        (0, ((0, -7, 5), (0, 7, 5)), True),  # on the next slice
        (0, ((0, -7, 0), (0, 7, 5)), True),  # one endpoint on the next slice
        (0, ((0, 0, -7), (0, 0, 7)), True),  # in a coronal plane
        (0.4, ((0, -7, 0), (0, 7, 0)), False),
        (0.4, ((0, -7, -2.8), (0, 7, 2.8)), False),
    ],
)
def test_calipers_on_different_slices_get_a_warning(slope, short_caliper, has_warning):
    finding = edits.create_finding_from_calipers("node", create_tilted_ct(slope), LONG_CALIPER, short_caliper)
    assert bool(format_caliper_warning(finding)) == has_warning
