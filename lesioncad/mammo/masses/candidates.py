"""Mass candidates in a preprocessed image: detect, segment, and suppress duplicates."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from lesioncad.kernels import map_in_threads
from lesioncad.mammo.masses.heatmap import MAP_STRIDE
from lesioncad.mammo.masses.model import Calibration, MassModel
from lesioncad.mammo.masses.segmentation import MassSegmentation

MAP_NAMES = ("center", "malignancy")


class MassCandidate(NamedTuple):
    peak: np.ndarray  # (column, row) in the preprocessed image
    detector_logit: float
    malignancy_logit: float  # the detector's, at `peak`
    segmentation: MassSegmentation

    def compute_score(self, calibration: Calibration) -> float:
        return calibration.compute_score(self.detector_logit, self.segmentation.mass_logit)

    def compute_suspicion(self, calibration: Calibration) -> float | None:
        return calibration.compute_suspicion(self.malignancy_logit, self.segmentation.malignancy_logit)


def find_candidates(
    model: MassModel, pixels: np.ndarray, maps: Mapping[str, np.ndarray], inside: np.ndarray, min_score: float
) -> list[MassCandidate]:
    """Segment each peak of `maps` in the cell mask `inside` whose score can reach `min_score`."""
    heatmap = maps["center"][0]
    cells = model.detector.find_peaks(heatmap, inside)
    promising = [cell for cell in cells if model.calibration.compute_score(heatmap[tuple(cell)]) >= min_score]

    def segment_cell(cell: np.ndarray) -> MassCandidate:
        point = MAP_STRIDE * cell[::-1].astype(float)
        return create_candidate(maps, cell, model.segmenter.segment_point(pixels, point))

    return map_in_threads(segment_cell, promising)


def create_candidate(maps: Mapping[str, np.ndarray], cell: np.ndarray, segmentation: MassSegmentation) -> MassCandidate:
    """Read the logits of `maps` at `cell`, which is (row, column)."""
    logit, malignancy = (float(maps[name][0, *cell]) if name in maps else 0.0 for name in MAP_NAMES)
    return MassCandidate(MAP_STRIDE * cell[::-1].astype(float), logit, malignancy, segmentation)


def suppress_duplicates(candidates: Iterable[MassCandidate], calibration: Calibration) -> list[MassCandidate]:
    """Return the candidates by falling score, without those that lie on a better one's mass."""
    kept: list[MassCandidate] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.compute_score(calibration)):
        if not any(_is_duplicate(candidate, better.segmentation) for better in kept):
            kept.append(candidate)
    return kept


def _is_duplicate(candidate: MassCandidate, other: MassSegmentation) -> bool:
    mask = candidate.segmentation
    distances = map(other.compute_distance, (candidate.peak, mask.center))
    return 0 in (*distances, mask.compute_distance(other.center))
