"""The inputs of the node networks, sampled from a CT as a model's manifest describes them."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple, Self

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import get_foreground_indices
from lesioncad.kernels import compile_kernel
from lesioncad.models.file import ModelFile
from lesioncad.models.manifest import NetworkSpec
from lesioncad.models.network import Network, load_network
from lesioncad.nodes.resampling import VOXEL_OFFSETS, create_grid_matrix, crop_unless_clipped, resample_to_grid

_PLANE_AXES = ([0, 1, 2], [0, 2, 1], [1, 2, 0])  # axial first
_PLANE_OFFSETS = np.array([[0.25, 0.25, 0.1], [-0.25, -0.25, -0.1]])
_MAX_PATCH_VALUES = 2**24


class PatchPrompts(NamedTuple):
    """RAS points (N, 3) inside and outside the object."""

    include: np.ndarray = np.empty((0, 3))
    exclude: np.ndarray = np.empty((0, 3))


NO_PROMPTS = PatchPrompts()


@dataclass(frozen=True)
class PatchNetwork:
    """A network that reads a cubic patch, centered on an object and scaled to it."""

    network: Network
    spec: NetworkSpec
    windows: np.ndarray
    views: np.ndarray  # (N, 3, 3): the patch axes in RAS of each test-time augmentation, for a spacing of 1 mm

    @classmethod
    def from_file(cls, file: ModelFile, name: str) -> Self:
        spec = file.manifest.networks[name]
        if any(prod(size or 1 for size in shape) > _MAX_PATCH_VALUES for shape in spec.inputs.values()):
            raise ValueError(f"an input of its network {name!r} has over {_MAX_PATCH_VALUES} values")
        views = np.array(spec.parameters["views"], float).reshape(-1, 3, 3)
        return cls(load_network(file, name), spec, read_windows(spec), views)

    def fit_spacing(self, diameter_mm: float, extent_mm: float) -> float:
        """Return the spacing in mm at which an object fills as much of the patch as in training."""
        parameters = self.spec.parameters
        spacing = max(diameter_mm / parameters["voxels_per_diameter"], extent_mm / parameters["voxels_per_extent"])
        return float(np.clip(spacing, *parameters["spacing_range_mm"]))

    def fit_spacing_to_mask(self, mask: Image) -> float:
        indices = get_foreground_indices(mask)
        diameter_mm = np.cbrt(len(indices) * mask.voxel_mm3 * 6 / np.pi)
        return self.fit_spacing(diameter_mm, ((np.ptp(indices, axis=0) + 1) * mask.spacing[::-1]).max())

    def predict(
        self, ct: Image, center: np.ndarray, steps: np.ndarray, prompts: PatchPrompts = NO_PROMPTS
    ) -> list[np.ndarray]:
        """Run the network on the patch about `center` whose voxel steps in RAS are the columns of `steps`."""
        half_width = np.abs(steps).sum(1) * self.spec.parameters["patch_width"] / 2
        block = crop_unless_clipped(ct, center - half_width, center + half_width)
        return self.network(*(self._sample_input(role, block, center, steps, prompts) for role in self.spec.inputs))

    def _sample_input(
        self, role: str, ct: Image, center: np.ndarray, steps: np.ndarray, prompts: PatchPrompts
    ) -> np.ndarray:
        parameters, shape = self.spec.parameters, tuple(size or 1 for size in self.spec.inputs[role][-3:])
        if role == "log_spacing":
            return np.log([[np.linalg.norm(steps[:, 0]) / parameters["unit_spacing_mm"]]]).astype(np.float32)
        if role == "planes":
            scale = (parameters["plane_pixel"], parameters["plane_pixel"], parameters["plane_gap"])
            slabs = sample_slabs(ct, center, steps, (shape[0] - 1, *shape[1:]), scale)
            soft_tissue, wide = apply_hu_windows(slabs, self.windows)
            return np.concatenate([soft_tissue, wide[:, slabs.shape[1] // 2, None]], 1)[None]
        matrix = create_grid_matrix(center, shape, steps)
        if role == "prompts":
            return render_prompts(prompts, matrix, shape, parameters["prompt_sigma"])[None]
        return apply_hu_windows(resample_to_grid(ct, matrix, shape, VOXEL_OFFSETS), self.windows)[None]


def read_windows(spec: NetworkSpec) -> np.ndarray:
    """Return rows of the lowest HU, the highest HU, the HU that becomes 0, and the HU in one unit."""
    return np.array(spec.normalization["windows"], np.float32).reshape(-1, 4)


@compile_kernel
def apply_hu_windows(hu: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Return `hu` in each window, along a new first axis."""
    channels = np.empty((len(windows), *hu.shape), np.float32)
    values = hu.ravel()
    for index, (low, high, zero, unit) in enumerate(windows):
        channel = channels[index].ravel()
        for n in range(len(values)):
            channel[n] = (min(max(values[n], low), high) - zero) / unit
    return channels


def render_prompts(prompts: PatchPrompts, matrix: np.ndarray, shape: tuple[int, ...], sigma: float) -> np.ndarray:
    """Return a map of the include and one of the exclude points: Gaussians of `sigma` voxels on the grid `matrix`."""
    maps = np.zeros((len(prompts), *shape), np.float32)
    for channel, points in zip(maps, prompts, strict=True):
        for ijk in Image(channel, matrix).to_ijk(points):
            k, j, i = (
                np.exp(-0.5 * ((np.arange(n) - at) / sigma) ** 2) for n, at in zip(shape, ijk[::-1], strict=True)
            )
            np.maximum(channel, k[:, None, None] * np.outer(j, i), out=channel)
    return maps


def sample_slabs(
    ct: Image, center: np.ndarray, steps: np.ndarray, shape: tuple[int, ...], scale: tuple[float, ...]
) -> np.ndarray:
    """Return HU as [plane, slice, row, column]. `scale` is a slab's column, row and slice step, in units of `steps`."""
    matrices = (create_grid_matrix(center, shape, steps[:, axes] * scale) for axes in _PLANE_AXES)
    return np.stack([resample_to_grid(ct, matrix, shape, _PLANE_OFFSETS) for matrix in matrices])
