"""Tracking the findings of a prior CT into a later one."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import combinations

import lesioncad
from lesioncad.atomic_write import StrPath
from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.follow_up.match import Comparison, Match
from lesioncad.follow_up.matching import match_finding
from lesioncad.follow_up.registration import refine_alignment, register_scans
from lesioncad.follow_up.response import LesionSize, TimePoint
from lesioncad.imaging.hounsfield import check_hounsfield
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_overlap_mm3, compute_volume_mm3
from lesioncad.kernels import map_in_threads
from lesioncad.nodes.input_validation import check_ct_volume
from lesioncad.progress import ProgressCallback, ignore_progress

_MIN_SHARED_FRACTION = 0.5  # of the smaller of two masks, from which they are one lesion


def track_findings(
    prior_ct: Image,
    prior_findings: Iterable[Finding],
    ct: Image,
    *,
    model: StrPath | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[Finding | None]:
    """Return each of `prior_findings` segmented again in `ct` under the same `id`, or None where it was not found.

    An uncertain match has a `provenance.match_uncertainty`. `match_findings` also tells why a result is None.
    """
    return [match.finding for match in match_findings(prior_ct, prior_findings, ct, model=model, progress=progress)]


def match_findings(
    prior_ct: Image,
    prior_findings: Iterable[Finding],
    ct: Image,
    *,
    model: StrPath | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[Match]:
    """Return a `Match` in `ct` for each of `prior_findings`, which lie in `prior_ct`, in order."""
    priors = list(prior_findings)
    return compare_scans(ct, prior_ct, priors, model=model, progress=progress).matches if priors else []


def compare_scans(
    ct: Image,
    prior_ct: Image,
    priors: list[Finding],
    *,
    model: StrPath | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Comparison:
    """Return the registration of the two scans, and the matches of `priors`, which may be empty."""
    _validate_inputs(prior_ct, priors, ct)
    progress(0, "Registering")
    rigid = register_scans(prior_ct, ct)
    progress(0.25, "Registering")
    alignments = map_in_threads(lambda prior: refine_alignment(prior_ct, ct, rigid.transform, prior.outline), priors)
    matches = []
    for index, (prior, local) in enumerate(zip(priors, alignments, strict=True)):
        progress(0.5 + 0.5 * index / len(priors), "Tracking")
        segment = partial(lesioncad.node_at if prior.lesion_type.is_nodal else lesioncad.segment_lesion, model=model)
        matches.append(match_finding(prior_ct, prior, ct, rigid, local, segment))
    return Comparison(rigid.transform, _resolve_shared_findings(matches))


def create_time_point(matches: Iterable[Match]) -> TimePoint:
    """Return the sizes in `matches`. A resolved lesion has 0 mm; one out of view or not found is not evaluated."""
    lesions = []
    for match in matches:
        if match.finding:
            lesions.append(LesionSize.from_finding(match.finding))
        elif match.status == "resolved":
            lesions.append(replace(LesionSize.from_finding(match.prior), diameter_mm=0))
    return TimePoint(lesions)


def _validate_inputs(prior_ct: Image, priors: list[Finding], ct: Image) -> None:
    for scan in (prior_ct, ct):
        check_ct_volume(scan)
        check_hounsfield(scan.array)
    for index, prior in enumerate(priors):
        if not isinstance(prior, Finding) or prior.lesion_type.modality != "CT":
            raise InvalidArgumentError(f"prior_findings[{index}] must be a Finding of kind 'node' or 'lesion'.")
        if prior_ct.find_voxel_index(prior.ras) is None:
            raise InvalidArgumentError(f"prior_findings[{index}] is outside prior_ct. Give the scan that it came from.")


def _resolve_shared_findings(matches: list[Match]) -> list[Match]:
    """Keep only one of two matches that found the same lesion, so that no sum counts it twice."""
    matches = list(matches)
    indices = [index for index, match in enumerate(matches) if match.prior.review.status != "rejected"]
    indices.sort(key=lambda index: _rank_match(matches[index]), reverse=True)
    for kept_index, dropped_index in combinations(indices, 2):
        kept, dropped = matches[kept_index], matches[dropped_index]
        if not (kept.finding and dropped.finding and _are_same_lesion(kept.finding, dropped.finding)):
            continue
        if not _are_same_lesion(kept.prior, dropped.prior):
            matches[kept_index] = kept.with_uncertainty("another prior finding matches it too, and may have merged")
            reason = "its match belongs to another prior finding, with which it may have merged"
            matches[dropped_index] = replace(dropped, status="not found", finding=None, reason=reason)
    return matches


def _rank_match(match: Match) -> tuple[bool, bool, float]:
    return match.status == "matched", match.prior.review.is_target, match.prior.measurement.volume_mm3


def _are_same_lesion(first: Finding, second: Finding) -> bool:
    smaller_mm3 = min(compute_volume_mm3(first.outline), compute_volume_mm3(second.outline))
    return compute_overlap_mm3(first.outline, second.outline) >= _MIN_SHARED_FRACTION * smaller_mm3
