"""The nipple's position, from a small heatmap network."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast
from lesioncad.mammo.masses.preprocessing import Preprocessing, preprocess_mammogram, resample_to_grid
from lesioncad.models.file import ModelFile, load_model
from lesioncad.models.network import Network, load_network


@dataclass(frozen=True)
class NippleModel:
    """Cell [j, i] of the heatmap lies at the preprocessed pixel [stride * j, stride * i]."""

    network: Network
    preprocessing: Preprocessing
    stride: int
    size_multiple: int  # of the network's input
    smoothing_mm: float  # the standard deviation with which the probabilities are pooled before their maximum is taken
    search_margin_mm: float  # around the breast mask, which can miss a faint nipple

    @classmethod
    def from_file(cls, file: ModelFile) -> "NippleModel":
        spec = file.manifest.networks["nipple"]
        preprocessing = Preprocessing(spec.spacing_mm[0], **spec.normalization)
        return cls(load_network(file, "nipple"), preprocessing, **spec.parameters)

    def preprocess(self, mammogram: Image, breast: Breast) -> tuple[Image, np.ndarray]:
        """Return the network's input grid, and the mask of its pixels that can hold the nipple."""
        grid = preprocess_mammogram(mammogram, breast, self.preprocessing)
        return grid, compute_search_mask(grid, breast, self.search_margin_mm)

    def locate(self, pixels: np.ndarray, search_mask: np.ndarray) -> np.ndarray:
        """Return the nipple's (column, row) in the preprocessed `pixels`."""
        padded = np.pad(pixels, [(0, -size % self.size_multiple) for size in pixels.shape])
        upright, flipped = self.network(np.stack([padded, padded[::-1]])[:, None].astype(np.float32))[0][:, 0]
        is_searched = search_mask[:: self.stride, :: self.stride]
        # Flipping shifts the cells by a fraction of their size, which the smoothing absorbs.
        logits = ((upright + flipped[::-1]) / 2)[: is_searched.shape[0], : is_searched.shape[1]]
        probabilities = np.exp(np.where(is_searched, logits - logits[is_searched].max(), -np.inf))
        sigma = self.smoothing_mm / self.preprocessing.pixel_mm / self.stride
        peak = np.unravel_index(ndi.gaussian_filter(probabilities, sigma, mode="constant").argmax(), logits.shape)
        rows, columns = np.indices(logits.shape)
        weights = probabilities * (np.hypot(rows - peak[0], columns - peak[1]) <= 2 * sigma)
        return self.stride * np.array(ndi.center_of_mass(weights))[::-1]


def compute_search_mask(grid: Image, breast: Breast, margin_mm: float) -> np.ndarray:
    """Return the pixels of `grid` within `margin_mm` of the breast."""
    distance_mm = ndi.distance_transform_edt(~breast.mask.array[0], breast.mask.spacing[1::-1])
    return resample_to_grid(breast.mask.with_array(distance_mm[None]), grid) <= margin_mm


def find_nipple(mammogram: Image, breast: Breast) -> np.ndarray:
    """Return the RAS position of the nipple's base on the skin line, or of its center if it is not in profile."""
    model = load_model("nipple", None, NippleModel.from_file)
    grid, search_mask = model.preprocess(mammogram, breast)
    return grid.to_ras([*model.locate(grid.array[0], search_mask), 0])
