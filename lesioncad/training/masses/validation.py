"""A mass model's predictions on validation shards, from which it is calibrated."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lesioncad.mammo.breast_assessment import BreastAssessment
from lesioncad.mammo.masses.candidates import MAP_NAMES, MassCandidate, find_candidates, suppress_duplicates
from lesioncad.mammo.masses.model import Calibration, MassModel
from lesioncad.training import froc
from lesioncad.training.mammo.metrics import ImageResult, PathologyResult, find_hits, match_pathology
from lesioncad.training.mammo.shard_images import read_decoded_shard
from lesioncad.training.masses import labels

_MIN_UNCALIBRATED_SCORE = 0.1  # weaker peaks lie far below any threshold, and segmenting them takes most of the time


@dataclass(frozen=True, eq=False)
class ShardPrediction:
    metadata: dict[str, Any]
    pixel_mm: float
    is_ignored: np.ndarray  # label cells on lesions that are not masses
    candidates: list[MassCandidate]
    assessment: BreastAssessment

    def match_candidates(self, calibration: Calibration) -> tuple[ImageResult, list[tuple[MassCandidate, bool]]]:
        """Return the image's result, and the best candidate on each mass of known pathology with that pathology."""
        masses, candidates = self.metadata["masses"], suppress_duplicates(self.candidates, calibration)
        scores = [candidate.compute_score(calibration) for candidate in candidates]
        points = np.reshape([candidate.segmentation.center for candidate in candidates], (-1, 2))
        hits = find_hits(points, [mass["box"] for mass in masses])
        cells = np.clip(np.round(points / labels.LABEL_STRIDE), 0, np.subtract(self.is_ignored.shape[::-1], 1))
        is_counted = hits.any(1) | ~self.is_ignored[tuple(cells.astype(int).T[::-1])]
        matches = match_pathology(hits, scores, [mass["is_malignant"] for mass in masses])
        result = ImageResult(
            self.metadata["dataset"],
            froc.ImageDetections.from_hits(self.metadata["patient"], np.array(scores)[is_counted], hits[is_counted]),
            [2 * mass["radius"] * self.pixel_mm for mass in masses],
            self.metadata["is_normal"],
            [
                PathologyResult(is_malignant, scores[index], candidates[index].compute_suspicion(calibration) or 0)
                for index, is_malignant in matches
            ],
        )
        return result, [(candidates[index], is_malignant) for index, is_malignant in matches]


def predict_shard(model: MassModel, path: Path) -> ShardPrediction:
    metadata, arrays = read_decoded_shard(path)
    pixels = arrays["image"] * np.float32(model.preprocessing.max_level / 255)
    inside = arrays["labels"] & labels.TISSUE_BITS != labels.AIR
    maps = model.detector.predict_maps(pixels, (*MAP_NAMES, "density"))
    return ShardPrediction(
        metadata,
        model.preprocessing.pixel_mm,
        arrays["labels"] & (labels.OTHER_LESION | labels.CALCIFICATIONS) > 0,
        find_candidates(model, pixels, maps, inside, _MIN_UNCALIBRATED_SCORE),
        BreastAssessment.from_maps(maps, inside),
    )
