"""The inputs of the node networks in training. `specs.py` describes the same to inference."""

import math

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from lesioncad.models.manifest import NetworkSpec
from lesioncad.training.nodes.synthesis.placement import create_grid
from lesioncad.training.nodes.synthesis.random_values import get_constant, sample_normal, sample_uniform

WINDOWS = ((-140, 220, 20, 80), (-1000, 800, 0, 500))
"""The lowest and highest HU, the HU that becomes 0, and the HU in one unit: soft tissue, and air to bone."""

DETECTOR_SIZE_MULTIPLE = 16
UNIT_DIAMETER_MM = 16  # at which the detector's `log_diameter` is 0
SEGMENTER_SIZE = 32
PROMPT_SIGMA_VOXELS = 1.6
SLAB_SLICE_COUNT = 5
CUBE_SIZE = 48  # of the simulated cube that a patch network's inputs are interpolated from

_PLANE_AXES = ([0, 1, 2], [0, 2, 1], [1, 2, 0])


def apply_windows(hu: Tensor) -> Tensor:
    return torch.stack([(hu.clamp(low, high) - zero) / unit for low, high, zero, unit in WINDOWS], 1)


def get_cube_voxel_size(spec: NetworkSpec) -> float:
    """Return the voxel size of the simulated cube, in the patch voxels that `spec` measures in."""
    return spec.parameters["patch_width"] / (CUBE_SIZE - 2)


def sample_view(like: Tensor, min_zoom: float) -> tuple[Tensor, Tensor]:
    """Return random patch axes [batch, 3, 3] that are rotated about z, mirrored and zoomed, and their zoom."""
    angle = torch.randint_like(like, 4) * math.pi / 2 + sample_normal(like, 0.15)
    zero, one = torch.zeros_like(like), torch.ones_like(like)
    rotation = torch.stack([angle.cos(), -angle.sin(), zero, angle.sin(), angle.cos(), zero, zero, zero, one], 1)
    zoom = sample_uniform(like, min_zoom, 1)
    signs = torch.stack([one, sample_normal(like).sign(), sample_normal(like).sign()], 1)
    return rotation.reshape(-1, 3, 3) * (signs * zoom[:, None])[:, None], zoom


def sample_patch(volume: Tensor, steps: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Interpolate the cubes `volume` [batch, k, j, i] about their centers, with `steps` [batch, 3, 3] in voxels."""
    grid = create_grid(steps.new_zeros(len(steps), 3), shape, steps * (2 / (volume.shape[1] - 1)))
    return grid_sample(volume[:, None], grid, padding_mode="border", align_corners=True)[:, 0]


def sample_slab_inputs(hu: Tensor, steps: Tensor, spec: NetworkSpec) -> Tensor:
    """Return windowed slabs [batch, plane, channel, row, column]. `steps` are those of a patch voxel."""
    pixel, size = spec.parameters["plane_pixel"], spec.inputs["planes"][-1] or 0
    scale = get_constant((pixel, pixel, spec.parameters["plane_gap"]), hu.device)
    shape = (SLAB_SLICE_COUNT, size, size)
    slabs = torch.stack(
        [sample_patch(hu, torch.stack([steps[:, :, axis] for axis in axes], 2) * scale, shape) for axes in _PLANE_AXES],
        1,
    )
    soft_tissue, wide = apply_windows(slabs).unbind(1)
    return torch.cat([soft_tissue, wide[:, :, SLAB_SLICE_COUNT // 2, None]], 2)
