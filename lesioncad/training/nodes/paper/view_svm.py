"""Fitting the view SVM and its fusion."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from liblinear import liblinearutil
from scipy import sparse

from lesioncad.nodes.paper.view_classifier import REGIONS, ViewClassifier, compute_view_features
from lesioncad.nodes.paper.views import VIEW_COUNT
from lesioncad.training.nodes.paper.sparse_fusion import fit_sparse_fusion

_MIN_CLASS_SIZE = 25  # for a region to get weights of its own


class ViewSample(NamedTuple):
    views: np.ndarray  # of `extract_views`
    region_index: int
    is_node: bool


def fit_view_classifier(samples: Sequence[ViewSample], cell_count: int = 5, is_pooled: bool = True) -> ViewClassifier:
    """If `is_pooled`, both regions get the same SVM, which each region's fusion calibrates."""
    features = np.stack([compute_view_features(sample.views, cell_count) for sample in samples])
    is_node = np.array([sample.is_node for sample in samples])

    def select_rows(region_index: int) -> np.ndarray:
        rows = np.array([sample.region_index == region_index for sample in samples])
        return rows if np.bincount(is_node[rows], minlength=2).min() >= _MIN_CLASS_SIZE else np.ones_like(rows)

    region_rows = list(map(select_rows, range(len(REGIONS))))
    if is_pooled:
        svm = np.stack([fit_svm(features, is_node)] * len(REGIONS))
    else:
        svm = np.stack([fit_svm(features[rows], is_node[rows]) for rows in region_rows])
    unfused = ViewClassifier(svm, np.zeros((len(REGIONS), VIEW_COUNT + 1)))
    fusions = [
        fit_sparse_fusion(np.sort(unfused.score_features(features[rows], region_index)), is_node[rows])
        for region_index, rows in enumerate(region_rows)
    ]
    return ViewClassifier(svm, np.stack(fusions))


def fit_svm(features: np.ndarray, is_node: np.ndarray) -> np.ndarray:
    """Fit an L2-regularized, L2-loss SVM with C = 1 to `features[candidate, view]`. Returns the weights and the bias.

    Each view takes its candidate's label.
    """
    views = sparse.csr_matrix(features.reshape(-1, features.shape[-1]))
    signs = np.repeat(np.where(is_node, 1.0, -1.0), features.shape[1])
    model = liblinearutil.train(liblinearutil.problem(signs, views), "-s 2 -c 1 -B 1 -q")
    weights, bias = model.get_decfun(model.get_labels().index(1))
    return np.array([*weights, bias], np.float32)
