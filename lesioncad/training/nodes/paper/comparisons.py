"""The paper's comparisons: fusions, HOG cell counts, and one SVM against one for each region."""

from typing import get_args

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.models.random_forest import RandomForest
from lesioncad.nodes.localizer import SearchRegion
from lesioncad.nodes.paper.candidates import find_candidates
from lesioncad.nodes.paper.view_classifier import Fusion, ViewClassifier, get_region_indices
from lesioncad.nodes.paper.views import extract_views
from lesioncad.nodes.paper.voxel_features import compute_voxel_features
from lesioncad.training.nodes.paper.view_svm import ViewSample, fit_view_classifier

DEFAULT_SETTING = "5x5 cells"
# The `cell_count` and `is_pooled` of each setting.
_SETTINGS = {
    DEFAULT_SETTING: (5, True),
    "3x3 cells": (3, True),
    "9x9 cells": (9, True),
    "5x5, an SVM a region": (5, False),
}


def fit_settings(samples: list[ViewSample]) -> dict[str, ViewClassifier]:
    return {name: fit_view_classifier(samples, *setting) for name, setting in _SETTINGS.items()}


def score_settings(
    forest: RandomForest, classifiers: dict[str, ViewClassifier], ct: Image, search: SearchRegion
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the RAS positions (N, 3) of the candidates, and their scores (N,) under each setting and fusion."""
    ras = find_candidates(forest, compute_voxel_features(ct, search), search)
    views, region_indices = [extract_views(ct, point) for point in ras], get_region_indices(search.anatomy, ras)
    scores = {}
    for name, classifier in classifiers.items():
        view_scores = list(map(classifier.score_views, views, region_indices))
        for fusion in get_args(Fusion) if name == DEFAULT_SETTING else ("sparse",):
            pairs = zip(view_scores, region_indices, strict=True)
            scores[f"{name}, {fusion} fusion"] = np.array([classifier.fuse_scores(*pair, fusion) for pair in pairs])
    return ras, scores
