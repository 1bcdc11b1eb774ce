"""Detection of enlarged lymph nodes in a CT: detect, segment, classify, suppress duplicates."""

from collections.abc import Collection
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.atomic_write import StrPath
from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_centroid
from lesioncad.kernels import map_in_threads, run_concurrently
from lesioncad.nodes.input_validation import check_searchable
from lesioncad.nodes.localizer import SearchRegion, create_search_region
from lesioncad.nodes.model import NodeModel, load_node_model
from lesioncad.nodes.node_finding import create_node_finding
from lesioncad.nodes.paper import detect_points
from lesioncad.nodes.resampling import clip_scan
from lesioncad.nodes.scoring import compute_features, compute_score, compute_screening_features
from lesioncad.nodes.segmenter import PatchPrediction, refine_segmentation, resample_prediction, segment_patch
from lesioncad.nodes.suppression import suppress_duplicates
from lesioncad.progress import ProgressCallback, ignore_progress

_CONTEXT_MM = 6  # around the search region


class EvaluatedCandidate(NamedTuple):
    mask: Image  # on a block of the scan's grid
    features: dict[str, float]


def detect_nodes(
    ct: Image,
    min_score: float | None = None,
    *,
    region: str = "auto",
    box: ArrayLike | None = None,
    model: StrPath | None = None,
    method: Literal["full", "paper"] = "full",
    progress: ProgressCallback = ignore_progress,
) -> list[Finding]:
    """Return the segmented and measured nodes of `ct`, best first.

    `min_score=None` is the model's threshold, and 0 returns every candidate. `region` is "auto" for the whole torso,
    "mediastinum" or "abdomen"; the bounds of the RAS points in `box` replace it. `method="paper"` finds and scores by
    the paper's forest and HOG views.
    """
    if method not in ("full", "paper"):
        raise InvalidArgumentError(f"method must be 'full' or 'paper', but is {method!r}.")
    if min_score is not None and not 0 <= min_score <= 1:
        raise InvalidArgumentError(f"min_score must be from 0 to 1, but is {min_score}.")
    progress(0, "Finding the search region")
    check_searchable(ct)
    node_model, search = run_concurrently(
        partial(load_node_model, model), partial(create_search_region, ct, region, box)
    )

    progress(0.05, "Finding candidates")
    if method == "full":
        threshold = node_model.card.threshold if min_score is None else min_score
        candidates = evaluate_candidates(node_model, ct, search, node_model.detection_weights, progress)
        masks = [candidate.mask for candidate in candidates]
        scores = [compute_score(node_model.detection_weights, candidate.features) for candidate in candidates]
    else:
        threshold = node_model.paper_threshold if min_score is None else min_score
        points, point_scores = detect_points(node_model.paper, ct, search)
        scores = point_scores.tolist()
        # The paper has no segmentation, so the masks come from the segmenter.
        predictions = map_in_threads(lambda ras: _segment_candidate(node_model, ct, ras), points)
        masks = map_in_threads(partial(resample_prediction, ct), predictions)
    progress(0.9, "Measuring")
    nodes = [(mask, score) for mask, score in suppress_duplicates(masks, scores) if score >= threshold]
    return map_in_threads(lambda node: create_node_finding(ct, search.anatomy, *node, "detected"), nodes)


def describe_search(ct: Image, region: str = "auto", box: ArrayLike | None = None) -> str:
    """Return what `detect_nodes` searches with these arguments, such as "lower neck, axillae and mediastinum"."""
    check_searchable(ct)
    return create_search_region(ct, region, box).description.lower()


def evaluate_candidates(
    model: NodeModel,
    ct: Image,
    search: SearchRegion,
    feature_names: Collection[str],
    progress: ProgressCallback = ignore_progress,
) -> list[EvaluatedCandidate]:
    """Segment every candidate in `search` that passes the screening, and compute its features `feature_names`."""
    clipped = clip_scan(ct)
    candidates = model.detector.find_candidates(clipped, search.low - _CONTEXT_MM, search.high + _CONTEXT_MM)
    # The detector's grid repeats the end slices, so the peak of a node that they cut may lie just beyond them.
    points = np.reshape([candidate.ras for candidate in candidates], (-1, 3))
    last_index = np.array(ct.array.shape[::-1]) - 1
    nearest = ct.to_ras(ct.to_ijk(points).clip(0, last_index))
    is_searched = search.contains(nearest) & (np.linalg.norm(nearest - points, axis=1) < 2 * _CONTEXT_MM)
    progress(0.5, "Scoring candidates")

    def evaluate_candidate(index: int) -> EvaluatedCandidate | None:
        candidate = candidates[index]._replace(ras=nearest[index])
        if model.screening_weights:  # it takes a tenth of the time of a segmentation
            features = compute_screening_features(model, clipped, search.anatomy, candidate)
            if compute_score(model.screening_weights, features) < 0.5:
                return None
        prediction = _segment_candidate(model, clipped, candidate.ras, candidate.diameter_mm)
        features = compute_features(model, clipped, search.anatomy, prediction, feature_names)
        return EvaluatedCandidate(resample_prediction(ct, prediction), {"detector": candidate.logit, **features})

    evaluated = filter(None, map_in_threads(evaluate_candidate, np.flatnonzero(is_searched).tolist()))
    return [candidate for candidate in evaluated if search.contains(compute_centroid(candidate.mask)[None])[0]]


def _segment_candidate(
    model: NodeModel, ct: Image, ras: np.ndarray, diameter_mm: float | None = None
) -> PatchPrediction:
    segmenter = model.segmenter
    spacing = segmenter.fit_spacing(diameter_mm, 0) if diameter_mm else segmenter.spec.spacing_mm[0]
    return refine_segmentation(segmenter, ct, segment_patch(segmenter, ct, ras, spacing))
