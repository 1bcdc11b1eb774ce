"""Random tensors shaped like a given one, on its device."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor


def sample_uniform(like: Tensor, low: float, high: float) -> Tensor:
    return torch.rand(like.shape, device=like.device) * (high - low) + low


def sample_normal(like: Tensor, deviation: float = 1) -> Tensor:
    return torch.randn(like.shape, device=like.device) * deviation


def sample_flags(like: Tensor, probability: float) -> Tensor:
    return torch.rand(like.shape, device=like.device) < probability


def sample_quantiles(like: Tensor, levels: Sequence[float], values: Sequence[float]) -> Tensor:
    """Sample the distribution whose quantile function passes linearly through (`levels`, `values`)."""
    knots, heights = get_constant(tuple(levels), like.device), get_constant(tuple(values), like.device)
    level = sample_uniform(like, 0, 1)
    upper = torch.bucketize(level, knots).clamp(1, len(knots) - 1)
    return heights[upper - 1].lerp(heights[upper], (level - knots[upper - 1]) / (knots[upper] - knots[upper - 1]))


def sample_index(weights: Tensor) -> Tensor:
    """Sample one index along the last axis in proportion to `weights`. Unlike multinomial, all may be 0."""
    return (weights / torch.empty_like(weights).exponential_().clamp(1e-12)).argmax(-1)


@cache
def get_constant(values: tuple, device: torch.device) -> Tensor:
    """Return a cached tensor, because each copy from the host waits for the device."""
    return torch.tensor(values, dtype=torch.float32, device=device)


def expand_to_volume(values: Tensor) -> Tensor:
    """Insert the axes k, j and i after the batch axis."""
    return values[:, None, None, None]
