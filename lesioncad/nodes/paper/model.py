"""The fitted stages of the paper's method, and their arrays in a model file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from lesioncad.models.random_forest import RandomForest
from lesioncad.nodes.paper.view_classifier import ViewClassifier
from lesioncad.nodes.paper.voxel_features import FEATURE_COUNT


@dataclass(frozen=True)
class PaperModel:
    forest: RandomForest
    view_classifier: ViewClassifier

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Raises KeyError for a missing array, and ValueError for one that is unusable."""
        forest = RandomForest(arrays["forest_feature"], arrays["forest_threshold"], arrays["forest_leaf"])
        if forest.feature.max() >= FEATURE_COUNT:
            raise ValueError(f"its forest uses more than the {FEATURE_COUNT} voxel features")
        if not all(np.isfinite(arrays[name]).all() for name in ("forest_leaf", "svm", "fusion")):
            raise ValueError("its weights are not finite")
        return cls(forest, ViewClassifier(arrays["svm"], arrays["fusion"]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "forest_feature": self.forest.feature,
            "forest_threshold": self.forest.threshold,
            "forest_leaf": self.forest.leaf,
            "svm": self.view_classifier.svm,
            "fusion": self.view_classifier.fusion,
        }
