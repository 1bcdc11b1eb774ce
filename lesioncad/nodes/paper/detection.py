"""Inference with the paper's method."""

from functools import partial

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.kernels import map_in_threads
from lesioncad.nodes.localizer import Anatomy, SearchRegion
from lesioncad.nodes.paper.candidates import find_candidates
from lesioncad.nodes.paper.model import PaperModel
from lesioncad.nodes.paper.view_classifier import get_region_indices
from lesioncad.nodes.paper.views import extract_views
from lesioncad.nodes.paper.voxel_features import compute_voxel_features


def detect_points(model: PaperModel, ct: Image, search: SearchRegion) -> tuple[np.ndarray, np.ndarray]:
    """Return the RAS positions (N, 3) of the candidates and their fused probabilities (N,), in descending order."""
    ras = find_candidates(model.forest, compute_voxel_features(ct, search), search)
    scores = np.array(map_in_threads(partial(score_views, model, ct, search.anatomy), ras))
    order = np.argsort(-scores, kind="stable")
    return ras[order], scores[order]


def score_views(model: PaperModel, ct: Image, anatomy: Anatomy, ras: np.ndarray) -> float:
    """Return the fused probability of a node at the point `ras` (3,)."""
    (region_index,) = get_region_indices(anatomy, ras)
    view_scores = model.view_classifier.score_views(extract_views(ct, ras), region_index)
    return float(model.view_classifier.fuse_scores(view_scores, region_index))


def extract_scored_views(
    model: PaperModel, ct: Image, anatomy: Anatomy, ras: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `extract_views` at the point `ras` (3,), and the SVM's score of each view."""
    views = extract_views(ct, ras)
    return views, model.view_classifier.score_views(views, get_region_indices(anatomy, ras)[0])
