"""Finding one prior lesion again in a registered scan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import to_point
from lesioncad.findings.review import Review
from lesioncad.follow_up.appearance import Appearance
from lesioncad.follow_up.match import Match
from lesioncad.follow_up.registration import Alignment, compute_radius_mm
from lesioncad.follow_up.sampling import get_voxel_positions, sample_hu, transform_image
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_centroid, contains_points, get_foreground_positions

Segmenter = Callable[[Image, np.ndarray], Finding | None]

_MIN_SCAN_CORRELATION, _MIN_LOCAL_CORRELATION = 0.3, 0.55
_MAX_SEED_COUNT, _SEED_DISTANCE_MM, _SEED_SIGMA_MM = 3, 4, 2
_MIN_SEED_SCORE = 0.05
_OVERLAP_TOLERANCE_MM = 2
_MIN_CORE_FRACTION, _CERTAIN_OVERLAP = 0.1, 0.7
_MAX_OVERLAP_POINT_COUNT = 20_000
_CERTAIN_SIZE_RATIO_RANGE = (0.4, 1.9)  # of the equivalent diameters
_SIZE_TOLERANCE_FRACTION, _SIZE_TOLERANCE_MM = 0.15, 2  # of the RECIST diameter; the larger applies
_MIN_NODE_SCORE = 0.35
_MIN_DISPLACED_NODE_MM = 5  # of the short axis
_MIN_CONTRAST_HU = 8
_MAX_RESOLVED_FRACTION = 0.3  # of the lesion's former volume that resembles it, such as neighbors that have moved in


@dataclass(frozen=True)
class _Candidate:
    finding: Finding
    overlap: float
    uncertainties: list[str]


def match_finding(
    prior_ct: Image, prior: Finding, ct: Image, rigid: Alignment, local: Alignment, segment: Segmenter
) -> Match:
    """Segment `prior` again in `ct`, by calling `segment` at seeds around its position in `local`."""
    expected_ras = to_point((local.transform @ [*prior.ras, 1])[:3])
    is_registered = local.correlation >= _MIN_LOCAL_CORRELATION
    if rigid.correlation < _MIN_SCAN_CORRELATION:
        return Match(prior, "not found", expected_ras, reason="the scans do not show the same anatomy")

    appearance = Appearance.from_mask(prior_ct, prior.outline)
    moved_grid = transform_image(appearance.hu, local.transform)
    hu = sample_hu(ct, moved_grid)
    unscanned_fraction = np.isnan(hu[appearance.is_inside]).mean()
    if unscanned_fraction > 0.5:
        return Match(prior, "out of view", expected_ras, reason="its position is outside this scan")

    is_similar = appearance.is_similar(hu)
    candidates = []
    for finding in _segment_seeds(ct, moved_grid.with_array(is_similar), appearance, segment):
        if candidate := _evaluate_candidate(prior, appearance, local.transform, ct, finding):
            candidates.append(candidate)
            if not candidate.uncertainties:
                break
    context = ["the surrounding anatomy differs between the scans"] * (not is_registered)
    if candidates:
        best = max(candidates, key=lambda candidate: (-len(candidate.uncertainties), candidate.overlap))
        match = Match(prior, "matched", expected_ras, _inherit_identity(prior, best.finding))
        uncertainties = context + best.uncertainties + ["the scan's edge cuts it"] * _touches_edge(ct, best.finding)
        if not _is_size_comparable(prior_ct, prior, best.finding, segment):
            uncertainties.append("the model does not reproduce its prior size, so the change may not be real")
        return match.with_uncertainty("; ".join(uncertainties)) if uncertainties else match
    if unscanned_fraction > 0:
        return Match(prior, "out of view", expected_ras, reason="its position is partly outside this scan")
    if context:
        return Match(prior, "not found", expected_ras, reason=context[0])
    if is_similar[appearance.is_inside].mean() > _MAX_RESOLVED_FRACTION:
        return Match(
            prior, "not found", expected_ras, reason="tissue of similar attenuation at its position may hide it"
        )
    return Match(prior, "resolved", expected_ras, reason="tissue of another attenuation has replaced it")


def _segment_seeds(ct: Image, similar: Image, appearance: Appearance, segment: Segmenter) -> Iterator[Finding]:
    """Yield the segmentations of the `similar` tissue that is thickest, and nearest to the lesion's expected center."""
    positions = get_voxel_positions(similar)
    spacing_mm = similar.spacing[0]
    footprint = ndi.gaussian_filter(appearance.is_inside.astype(float), 2 * _SEED_SIGMA_MM / spacing_mm)
    depth_mm = ndi.distance_transform_edt(appearance.is_inside, spacing_mm)
    centrality = 0.2 + 0.4 * footprint / footprint.max() + 0.4 * depth_mm / depth_mm.max()
    thickness = ndi.gaussian_filter(similar.array.astype(float), _SEED_SIGMA_MM / spacing_mm)
    scores = (centrality * thickness * (similar.array & appearance.is_searched)).ravel()
    positions = positions.reshape(-1, 3)
    for _ in range(_MAX_SEED_COUNT):
        if scores.max() < _MIN_SEED_SCORE:
            return
        seed = positions[scores.argmax()]
        scores[np.linalg.norm(positions - seed, axis=1) < _SEED_DISTANCE_MM] = 0
        if finding := segment(ct, seed):
            scores[contains_points(finding.outline, positions)] = 0
            yield finding


def _evaluate_candidate(
    prior: Finding, appearance: Appearance, transform: np.ndarray, ct: Image, finding: Finding
) -> _Candidate | None:
    """Return `finding` with the evidence against it, or None if it is another structure or does not stand out."""
    mask = transform_image(finding.outline, np.linalg.inv(transform))
    overlap = _compute_overlap(prior.outline, mask)
    is_nodal = prior.lesion_type.is_nodal
    is_unlike_node = is_nodal and finding.score < _MIN_NODE_SCORE
    is_inside = contains_points(mask, get_voxel_positions(appearance.hu).reshape(-1, 3)).reshape(
        appearance.hu.array.shape
    )
    # A lesion that grows or shrinks keeps its core. Neighbors that fill a vanished lesion's space stay at its rim.
    misses_core = is_inside[appearance.is_core].mean() < _MIN_CORE_FRACTION
    may_be_vessel = is_nodal and finding.short_axis_mm < _MIN_DISPLACED_NODE_MM
    if misses_core and (is_unlike_node or may_be_vessel or _was_present(appearance, is_inside)):
        return None
    if not is_nodal and abs(Appearance.from_mask(ct, finding.outline).contrast_hu) < _MIN_CONTRAST_HU:
        return None
    size_ratio = compute_radius_mm(mask) / compute_radius_mm(prior.outline)
    uncertainties = []
    if misses_core or overlap < _CERTAIN_OVERLAP:
        distance_mm = np.linalg.norm(compute_centroid(mask) - compute_centroid(prior.outline))
        uncertainties.append(f"it lies {distance_mm:.0f} mm from the expected position")
    if not _CERTAIN_SIZE_RATIO_RANGE[0] <= size_ratio <= _CERTAIN_SIZE_RATIO_RANGE[1]:
        uncertainties.append(f"its diameter is {size_ratio:.1f} times the prior one")
    if is_unlike_node:
        uncertainties.append("it does not look like a node")
    return _Candidate(finding, overlap, uncertainties)


def _compute_overlap(first: Image, second: Image) -> float:
    """Return the fraction of the smaller mask that is in or near the larger, which growth and shrinkage leave at 1."""
    smaller, larger = sorted((first, second), key=compute_radius_mm)
    points, larger_points = (_subsample_points(get_foreground_positions(mask)) for mask in (smaller, larger))
    distances_mm, _ = KDTree(larger_points).query(points, distance_upper_bound=_OVERLAP_TOLERANCE_MM)
    return float((contains_points(larger, points) | np.isfinite(distances_mm)).mean())


def _subsample_points(points: np.ndarray) -> np.ndarray:
    return points[:: 1 + len(points) // _MAX_OVERLAP_POINT_COUNT]


def _was_present(appearance: Appearance, is_inside: np.ndarray) -> bool:
    """Return whether most of the voxels `is_inside` were similar tissue beside the lesion in the prior scan."""
    was_neighbor = appearance.is_similar(appearance.hu.array) & ~appearance.is_inside
    return not is_inside.any() or bool(was_neighbor[is_inside].mean() > 0.5)


def _is_size_comparable(prior_ct: Image, prior: Finding, finding: Finding, segment: Segmenter) -> bool:
    """Return False if the size has changed and `segment` also disagrees with `prior` on `prior_ct` itself."""
    prior_mm = prior.recist_diameter_mm or 0
    tolerance_mm = max(_SIZE_TOLERANCE_FRACTION * prior_mm, _SIZE_TOLERANCE_MM)

    def has_prior_size(other: Finding | None) -> bool:
        return other is not None and abs((other.recist_diameter_mm or 0) - prior_mm) <= tolerance_mm

    return has_prior_size(finding) or has_prior_size(segment(prior_ct, np.array(prior.ras)))


def _touches_edge(ct: Image, finding: Finding) -> bool:
    ijk = ct.to_ijk(finding.outline.get_corners())
    return bool((ijk < 0).any() or (ijk > np.array(ct.array.shape[::-1]) - 1).any())


def _inherit_identity(prior: Finding, finding: Finding) -> Finding:
    """Give `finding` the id of `prior`, and those entries of its review that hold at every time point."""
    review = Review(
        status="rejected" if prior.review.status == "rejected" else "unreviewed",
        station=prior.review.station,
        is_target=prior.review.is_target,
        number=prior.review.number,
        organ=prior.review.organ,
        part_of=prior.review.part_of,
    )
    return replace(finding, id=prior.id, review=review).with_provenance(origin="tracked")
