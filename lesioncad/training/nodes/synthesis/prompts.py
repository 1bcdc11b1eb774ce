"""Simulated clicks, as the segmenter's maps [batch, 2, k, j, i] of include and of exclude points."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d

from lesioncad.training.nodes.synthesis.network_inputs import PROMPT_SIGMA_VOXELS
from lesioncad.training.nodes.synthesis.random_values import expand_to_volume, sample_flags, sample_index

_MAX_CORRECTION_COUNT = 3


def sample_first_click(mask: Tensor, is_click: Tensor) -> Tensor:
    """Return an include point in `mask`: at the center where `is_click`, and elsewhere at times anywhere in it."""
    size = mask.shape[-1]
    center = mask.new_full((len(mask), 3), (size - 1) / 2)
    spread = expand_to_volume(torch.where(is_click, 1.0, 5.0))
    include = _render_click((-0.5 * _compute_squared_distance(center, size) / spread**2).exp() * (mask + 1e-5))
    include = include * expand_to_volume(is_click | sample_flags(is_click, 0.45))
    return torch.stack([include, torch.zeros_like(include)], 1)


def sample_corrections(prediction: Tensor, target: Tensor) -> Tensor:
    """Return up to three clicks deep inside the errors of the boolean masks `prediction`."""
    errors = torch.stack([target & ~prediction, prediction & ~target], 1).float()
    depth = (avg_pool3d(errors, 3, 1, 1) ** 6 * errors).amax(1)
    maps = torch.zeros_like(errors)
    for index in range(_MAX_CORRECTION_COUNT):
        click = _render_click(depth)
        is_used = depth.flatten(1).any(1) & sample_flags(depth[:, 0, 0, 0], 0.55 if index else 1)
        is_include = (target & (click == 1)).flatten(1).any(1)
        channels = torch.stack([is_used & is_include, is_used & ~is_include], 1)
        maps = torch.maximum(maps, click[:, None] * channels[..., None, None, None])
        depth = depth * (1 - click**0.25)
    return maps


def _render_click(weights: Tensor) -> Tensor:
    """Return a Gaussian of height 1 at a voxel that is sampled in proportion to the cubes `weights`."""
    index, size = sample_index(weights.flatten(1)), weights.shape[-1]
    position = torch.stack([index // size**2, index // size, index], 1) % size
    return (-0.5 * _compute_squared_distance(position, size) / PROMPT_SIGMA_VOXELS**2).exp()


def _compute_squared_distance(position: Tensor, size: int) -> Tensor:
    k, j, i = ((torch.arange(size, device=position.device) - position[..., None]) ** 2).unbind(1)
    return k[:, :, None, None] + j[:, None, :, None] + i[:, None, None, :]
