"""The paper's two layers: a linear SVM on each view's HOG, then fusion of the 27 scores."""

from dataclasses import dataclass
from math import isqrt
from typing import Literal

import numpy as np
from scipy.special import expit

from lesioncad.nodes.localizer import Anatomy
from lesioncad.nodes.paper.hog import FEATURES_PER_CELL, compute_hog
from lesioncad.nodes.paper.views import VIEW_COUNT

Fusion = Literal["sparse", "max", "mean"]

REGIONS = ("mediastinum", "abdomen")
_WINDOW_HU = (-160, 240)  # without it, lung and bone edges dominate the gradients of soft tissue


def get_region_indices(anatomy: Anatomy, ras: np.ndarray) -> np.ndarray:
    """Return the index in `REGIONS` of the weights for each RAS point."""
    return anatomy.is_below_diaphragm(ras).astype(int)


def compute_view_features(views: np.ndarray, cell_count: int) -> np.ndarray:
    """Return [view, feature] of `views` in HU, with `cell_count` HOG cells along each side."""
    return compute_hog(views.clip(*_WINDOW_HU), cell_count).reshape(len(views), -1)


@dataclass(frozen=True)
class ViewClassifier:
    """Each array has a row for each of `REGIONS`, whose last entry is the bias."""

    svm: np.ndarray
    fusion: np.ndarray

    def __post_init__(self) -> None:
        expected_shapes = (2, self.cell_count**2 * FEATURES_PER_CELL + 1), (2, VIEW_COUNT + 1)
        if (self.svm.shape, self.fusion.shape) != expected_shapes:
            raise ValueError(f"its svm and fusion have the shapes {self.svm.shape} and {self.fusion.shape}")

    @property
    def cell_count(self) -> int:
        return isqrt(self.svm.shape[-1] // FEATURES_PER_CELL)

    def score_views(self, views: np.ndarray, region_index: int) -> np.ndarray:
        return self.score_features(compute_view_features(views, self.cell_count), region_index)

    def score_features(self, features: np.ndarray, region_index: int) -> np.ndarray:
        return expit(features @ self.svm[region_index, :-1] + self.svm[region_index, -1])

    def fuse_scores(self, view_scores: np.ndarray, region_index: int, fusion: Fusion = "sparse") -> np.ndarray:
        """Return one probability for each set of scores `view_scores[..., 27]`."""
        if fusion == "sparse":
            return expit(np.sort(view_scores) @ self.fusion[region_index, :-1] + self.fusion[region_index, -1])
        return view_scores.max(-1) if fusion == "max" else view_scores.mean(-1)
