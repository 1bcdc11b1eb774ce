"""A lymph node model, ready to run."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from lesioncad.atomic_write import StrPath
from lesioncad.imaging.image import Image
from lesioncad.models.card import ModelCard
from lesioncad.models.file import ModelFile, load_model
from lesioncad.nodes.candidate_detector import CandidateDetector
from lesioncad.nodes.paper import PaperModel
from lesioncad.nodes.preprocessing import PatchNetwork

_CLICK_FEATURES = {"bias", "segmenter", "classifier", "size", "station_distance", "views"}
_SCREENING_FEATURES = {"bias", "detector", "classifier", "station_distance"}


@dataclass(frozen=True)
class NodeModel:
    card: ModelCard
    detector: CandidateDetector
    segmenter: PatchNetwork
    classifier: PatchNetwork
    paper: PaperModel
    paper_threshold: float
    detection_weights: dict[str, float]  # by feature name: is it an enlarged node?
    click_weights: dict[str, float]  # is it a node, of any size?
    screening_weights: dict[str, float]  # is a candidate worth segmenting? Empty if all are

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        model = cls(
            file.card,
            CandidateDetector.from_file(file),
            PatchNetwork.from_file(file, "segmenter"),
            PatchNetwork.from_file(file, "classifier"),
            PaperModel.from_arrays(file.arrays),
            float(file.manifest.thresholds.get("paper") or file.card.settings["paper_threshold"]),
            _read_weights(file, "detection_weights", _CLICK_FEATURES | {"detector"}),
            _read_weights(file, "click_weights", _CLICK_FEATURES),
            _read_weights(file, "screening_weights", _SCREENING_FEATURES)
            if "screening_weights" in file.manifest.parameters
            else {},
        )
        model._check_networks()
        return model

    def _check_networks(self) -> None:
        """Run each network once, so that a faulty manifest is rejected on loading and not during an analysis."""
        ct, center = Image(np.zeros((2, 2, 2), np.int16), np.eye(4)), np.zeros(3)
        self.detector.find_candidates(ct, center, center + 1)
        for network in (self.segmenter, self.classifier):
            outputs = network.predict(ct, center, network.fit_spacing(1, 1) * network.views[0])
            if not all(np.isfinite(output).all() for output in outputs):
                raise ValueError("a network's output is not finite")


def load_node_model(path: StrPath | None = None) -> NodeModel:
    """Load the model file at `path`, or the shipped model."""
    return load_model("nodes", path, NodeModel.from_file)


def _read_weights(file: ModelFile, key: str, feature_names: set[str]) -> dict[str, float]:
    weights = {name: float(weight) for name, weight in file.manifest.parameters[key].items()}
    if not (weights.keys() <= feature_names and all(map(math.isfinite, weights.values()))):
        raise ValueError(f"its {key} are not finite, or are for unknown features")
    return weights
