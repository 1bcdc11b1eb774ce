"""Candidates: the local maxima of a network's heatmap of node centers."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit

from lesioncad.imaging.image import Image
from lesioncad.kernels import get_thread_count
from lesioncad.models.file import ModelFile
from lesioncad.models.manifest import NetworkSpec
from lesioncad.models.network import Network, load_network
from lesioncad.nodes.preprocessing import apply_hu_windows, read_windows
from lesioncad.nodes.resampling import resample_to_lattice

_CHUNK_SLICES = 256  # bounds the memory of a long scan
_CHUNK_OVERLAP = 32
_NEIGHBOR_OFFSETS = np.argwhere(np.ones((3, 3, 3))) - 1


class Candidate(NamedTuple):
    ras: np.ndarray
    logit: float
    diameter_mm: float | None  # None if the model predicts none


@dataclass(frozen=True)
class CandidateDetector:
    network: Network
    spec: NetworkSpec
    windows: np.ndarray
    min_logit: float

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        spec = file.manifest.networks["detector"]
        if len(spec.spacing_mm) != 3 or min(spec.spacing_mm) < 1:
            raise ValueError(f"its detector's spacing {spec.spacing_mm} is not 3 values of at least 1 mm")
        min_logit = float(logit(file.manifest.thresholds["min_peak_probability"]))
        return cls(load_network(file, "detector", get_thread_count()), spec, read_windows(spec), min_logit)

    def find_candidates(self, ct: Image, low: np.ndarray, high: np.ndarray) -> list[Candidate]:
        """Return every candidate between the RAS corners `low` and `high`, highest first.

        A mass that exceeds the network's receptive field gets low peaks, so the manifest's `coarse_pass` searches
        for such masses again on a coarser grid.
        """
        candidates = self._find_at_scale(ct, low, high, 1)
        if coarse_pass := self.spec.parameters.get("coarse_pass"):
            coarse = self._find_at_scale(ct, low, high, max(1, coarse_pass["scale"]))
            candidates += [peak for peak in coarse if (peak.diameter_mm or 0) > coarse_pass["min_diameter_mm"]]
        return sorted(candidates, key=lambda candidate: -candidate.logit)

    def _find_at_scale(self, ct: Image, low: np.ndarray, high: np.ndarray, scale: float) -> list[Candidate]:
        parameters, spacing_mm = self.spec.parameters, [scale * step for step in self.spec.spacing_mm]
        grid = resample_to_lattice(ct, low, high, spacing_mm, period=parameters["size_multiple"])
        heatmap, *log_diameter = self._predict_maps(grid.array)
        indices, positions = find_peaks(heatmap, self.min_logit)
        ras = grid.to_ras(2 * positions[:, ::-1] + 0.5)  # the maps have half the grid's resolution
        diameters_mm = [None] * len(ras)
        if log_diameter:
            diameters_mm = (scale * parameters["unit_diameter_mm"] * np.exp(log_diameter[0][*indices.T])).tolist()
        return list(map(Candidate, ras, heatmap[*indices.T].tolist(), diameters_mm))

    def _predict_maps(self, hu: np.ndarray) -> np.ndarray:
        """Return the manifest's outputs along a new first axis."""
        chunks = []
        for start in range(0, len(hu), _CHUNK_SLICES):
            first = max(0, start - _CHUNK_OVERLAP)
            volume = apply_hu_windows(hu[first : start + _CHUNK_SLICES + _CHUNK_OVERLAP], self.windows)
            maps = np.concatenate(self.network(volume[None])[: len(self.spec.outputs)])[:, 0]
            chunks.append(maps[:, (start - first) // 2 :][:, : _CHUNK_SLICES // 2])
        return np.concatenate(chunks, 1)


def find_peaks(logits: np.ndarray, min_logit: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the [k, j, i] indices and subvoxel positions of the local maxima above `min_logit`, highest first."""
    indices = np.transpose(np.unravel_index(np.flatnonzero(logits > min_logit), logits.shape))
    neighbor_indices = indices[:, None] + _NEIGHBOR_OFFSETS + 1
    neighbors = np.pad(logits, 1, constant_values=-np.inf)[tuple(np.moveaxis(neighbor_indices, -1, 0))]
    peaks = np.flatnonzero(neighbors.argmax(1) == len(_NEIGHBOR_OFFSETS) // 2)
    peaks = peaks[np.argsort(-neighbors[peaks].max(1), kind="stable")]
    weights = np.exp(neighbors[peaks] - neighbors[peaks].max(1, keepdims=True))
    return indices[peaks], indices[peaks] + weights @ _NEIGHBOR_OFFSETS / weights.sum(1, keepdims=True)
