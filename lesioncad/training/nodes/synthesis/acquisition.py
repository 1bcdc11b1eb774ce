"""Augmentation of how a patch was acquired: contrast, sharpness, noise and slice thickness."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, interpolate, pad

from lesioncad.training.compilation import compile_on_gpu
from lesioncad.training.nodes.synthesis.random_values import (
    expand_to_volume,
    sample_flags,
    sample_normal,
    sample_uniform,
)


def augment_acquisition(hu: Tensor, spacing_mm: Tensor) -> Tensor:
    """Return a variant of `hu` [batch, k, j, i]. `spacing_mm` [batch] is its step along k."""
    like = spacing_mm
    enhancement = expand_to_volume(sample_uniform(like, -0.5, 0.85).exp() - 1)
    hu = hu + enhancement * (hu - expand_to_volume(sample_uniform(like, 60, 110))).clamp(0, 300)
    # Edema and cachexia bring fat closer to water.
    edema = expand_to_volume(sample_uniform(like, 0, 0.65) * sample_flags(like, 0.3))
    hu = hu + edema * torch.minimum(20 - hu, (hu + 700) / 4.5).clamp(0)
    hu = hu + expand_to_volume(sample_uniform(like, 0, 9)) * sample_smooth_field(hu, 5)

    hu = hu.lerp(_blur_in_plane(hu), expand_to_volume(sample_uniform(like, -1.2, 0.8) * sample_flags(like, 0.7)))
    white = torch.randn_like(hu)
    noise = white.lerp(2.67 * _blur_in_plane(white), expand_to_volume(sample_uniform(like, 0, 1)))
    deviation = sample_uniform(like, 0, 1) ** 2 * 26 * (1.5 / spacing_mm).clamp(0.5, 1)
    hu = hu + expand_to_volume(deviation) * noise
    thick = simulate_thick_slices(hu, sample_uniform(like, 3, 6).clamp(max=5) / spacing_mm)
    return torch.where(expand_to_volume(sample_flags(like, 0.35)), thick, hu)


def simulate_thick_slices(hu: Tensor, thickness: Tensor) -> Tensor:
    """Average slabs of `thickness` [batch] voxels along k at a random phase, and interpolate back linearly."""
    thickness = thickness.clamp(1)[:, None, None]
    index = torch.arange(hu.shape[1], device=hu.device)
    slab = torch.arange(hu.shape[1] + 2, device=hu.device)[:, None] - sample_uniform(thickness, 0, 1)
    distance = (slab * thickness - index).abs()
    averaging = ((thickness + 1) / 2 - distance).clamp(0, 1) + 1e-4 * (-distance).softmax(2)
    interpolation = (1 - distance / thickness).clamp(0).transpose(1, 2)
    matrix = interpolation @ (averaging / averaging.sum(2, keepdim=True))
    return (matrix / matrix.sum(2, keepdim=True) @ hu.flatten(2)).reshape(hu.shape)


@compile_on_gpu
def replace_texture(hu: Tensor, texture: Tensor, noise_hu: Tensor) -> Tensor:
    """Give parts of the real soft tissue the simulated `texture`, so that it is no sign of a lesion."""
    smooth = hu[:, None]
    for _ in range(2):
        smooth = avg_pool3d(pad(smooth, (1,) * 6, mode="replicate"), 3, 1)
    smooth = smooth[:, 0]
    is_flat = (-(((hu - smooth) / expand_to_volume(2.5 * noise_hu + 8)) ** 4)).exp() * ((smooth - 5) / 6).sigmoid()
    coverage = (4 * (sample_smooth_field(hu, 6) + expand_to_volume(sample_normal(noise_hu, 1.5)))).sigmoid()
    return hu.lerp(smooth + texture, is_flat * coverage)


def sample_smooth_field(like: Tensor, knot_count: int) -> Tensor:
    """Return normal noise shaped as `like` [batch, k, j, i], interpolated from `knot_count` values along each axis."""
    knots = torch.randn(len(like), 1, knot_count, knot_count, knot_count, device=like.device)
    return interpolate(knots, like.shape[1:], mode="trilinear", align_corners=True)[:, 0]


def _blur_in_plane(values: Tensor) -> Tensor:
    padded = pad(values, (1, 1, 1, 1), mode="replicate")
    blurred = (padded[..., :-2, :] + 2 * padded[..., 1:-1, :] + padded[..., 2:, :]) / 4
    return (blurred[..., :-2] + 2 * blurred[..., 1:-1] + blurred[..., 2:]) / 4
