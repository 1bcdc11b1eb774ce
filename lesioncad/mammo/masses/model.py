"""A mass model, ready to run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from lesioncad.atomic_write import StrPath
from lesioncad.kernels import get_thread_count
from lesioncad.mammo.masses.heatmap import MAP_STRIDE, Augmentation, MassDetector
from lesioncad.mammo.masses.preprocessing import Preprocessing
from lesioncad.mammo.masses.segmenter import MassSegmenter
from lesioncad.models.card import ModelCard
from lesioncad.models.file import ModelFile, load_model
from lesioncad.models.network import load_network


@dataclass(frozen=True)
class Calibration:
    """The logistic models that turn the networks' logits into scores."""

    slope: float
    intercept: float
    classifier_weight: float  # of the segmenter's mass logit, beside the detector's logit
    max_classifier_logit: float  # bounds a peak's score, so that a peak that cannot pass is not segmented
    suspicion_weights: Sequence[float] = ()  # of the detector's and the segmenter's malignancy logits, and 1

    def __post_init__(self) -> None:
        values = [self.slope, self.intercept, self.classifier_weight, self.max_classifier_logit]
        if not (np.isfinite([*values, *self.suspicion_weights]).all() and self.slope > 0 <= self.classifier_weight):
            raise ValueError("its calibration is not finite and increasing")
        if len(self.suspicion_weights) not in (0, 3):
            raise ValueError("its suspicion_weights are not 3 numbers")

    def compute_score(self, detector_logit: float, classifier_logit: float = np.inf) -> float:
        """Return the probability of a mass among validation images; without `classifier_logit`, its upper bound."""
        logit = detector_logit + self.classifier_weight * min(classifier_logit, self.max_classifier_logit)
        return float(expit(self.slope * logit + self.intercept))

    def compute_suspicion(self, detector_logit: float, segmenter_logit: float) -> float | None:
        if not self.suspicion_weights:
            return None
        return float(expit(np.dot(self.suspicion_weights, [detector_logit, segmenter_logit, 1])))


@dataclass(frozen=True)
class TileEmbedding:
    """An embedding is `scale * softmax((tissue_logits + class_offsets) / temperature)`, in units of a tile's width."""

    class_offsets: Sequence[float]
    temperature: float
    scale: float


@dataclass(frozen=True)
class MassModel:
    card: ModelCard
    preprocessing: Preprocessing
    detector: MassDetector
    segmenter: MassSegmenter
    calibration: Calibration
    embedding: TileEmbedding | None

    @classmethod
    def from_file(cls, file: ModelFile) -> "MassModel":
        detector, segmenter = file.manifest.networks["detector"], file.manifest.networks["segmenter"]
        pixel_mm, settings, parameters = detector.spacing_mm[0], detector.parameters, file.manifest.parameters
        augmentations = [Augmentation(*map(float, row)) for row in settings["augmentations"]]
        if not (augmentations and np.isfinite(augmentations).all() and all(map(_is_valid, augmentations))):
            raise ValueError("its test-time augmentations are not valid")
        if not 0.1 <= pixel_mm <= 2:
            raise ValueError(f"its spacing_mm {pixel_mm} is outside 0.1 to 2")
        return cls(
            card=file.card,
            preprocessing=Preprocessing(pixel_mm, **detector.normalization),
            detector=MassDetector(
                network=load_network(file, "detector"),
                output_names=list(detector.outputs),
                stride=settings["stride"],
                size_multiple=settings["size_multiple"],
                augmentations=augmentations,
                max_candidates=settings["max_candidates"],
                peak_radius=round(settings["peak_spacing_mm"] / pixel_mm / MAP_STRIDE),
            ),
            # During a click the other cores have nothing else to do.
            segmenter=MassSegmenter(
                load_network(file, "segmenter", get_thread_count()), pixel_mm, **segmenter.parameters
            ),
            calibration=Calibration(**parameters["calibration"]),
            embedding=TileEmbedding(**parameters["embedding"]) if "embedding" in parameters else None,
        )


def _is_valid(augmentation: Augmentation) -> bool:
    return (
        augmentation.downsampling >= 0.5 and abs(augmentation.row_direction) == abs(augmentation.column_direction) == 1
    )


def load_mass_model(path: StrPath | None) -> MassModel:
    return load_model("masses", path, MassModel.from_file)
