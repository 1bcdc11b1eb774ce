"""Random numbers, grids and filters for batches on the device. Nothing here synchronizes with the host."""

import math

import torch
from torch import Tensor
from torch.nn import functional


class BatchRandom:
    """Draws one number for each sample of `batch`, shaped (N, 1, 1, 1), or (N, *shape)."""

    def __init__(self, batch: Tensor, shape: tuple[int, ...] = (1, 1, 1)) -> None:
        self._shape, self._device = (len(batch), *shape), batch.device

    def draw_uniform(self, low: float, high: float) -> Tensor:
        return torch.empty(self._shape, device=self._device).uniform_(low, high)

    def draw_log_uniform(self, low: float, high: float) -> Tensor:
        return self.draw_uniform(math.log(low), math.log(high)).exp_()

    def draw_normal(self, deviation: float = 1) -> Tensor:
        return torch.empty(self._shape, device=self._device).normal_(0, deviation)

    def draw_bernoulli(self, probability: float) -> Tensor:
        return torch.empty(self._shape, device=self._device).bernoulli_(probability)


def draw_indices(weights: Tensor, count: int) -> Tensor:
    """Draw `count` indices with replacement, in proportion to `weights`."""
    cumulative = weights.cumsum(0)
    draws = torch.rand(count, device=weights.device) * cumulative[-1]
    return torch.searchsorted(cumulative, draws, right=True).clamp_(max=len(weights) - 1)


def draw_anchors(anchors: Tensor, indices: Tensor) -> Tensor:
    """Draw one of the points `anchors[index]` for each of `indices`. `anchors` is (images, points, 2)."""
    return anchors[indices, torch.randint(anchors.shape[1], indices.shape, device=indices.device)]


def draw_axes(steps: Tensor, max_log_stretch: float = 0.12) -> Tensor:
    """Return (N, 2, 2) matrices: any rotation or reflection, slightly stretched, and scaled by `steps` (N,)."""
    random = BatchRandom(steps, ())
    angle, stretch = random.draw_uniform(0, 2 * math.pi), random.draw_uniform(-max_log_stretch, max_log_stretch).exp()
    first, second = steps * stretch, steps / stretch * (2 * random.draw_bernoulli(0.5) - 1)
    cosine, sine = angle.cos(), angle.sin()
    return torch.stack([first * cosine, -second * sine, first * sine, second * cosine], 1).view(-1, 2, 2)


def create_offsets(size: int, stride: float, device: torch.device) -> Tensor:
    """Return the centers of the cells of `stride` pixels along a patch of `size`, relative to its center."""
    return (torch.arange(round(size / stride), device=device) + 0.5) * stride - size / 2


def create_grid(centers: Tensor, axes: Tensor, size: int, stride: float = 1) -> Tensor:
    """Return (N, cells, cells, 2) image points for patches with `centers` (N, 2) and `axes` (N, 2, 2)."""
    offsets = create_offsets(size, stride, centers.device)
    along_columns = centers[:, None, None] + offsets[:, None] * axes[:, None, None, :, 0]
    return along_columns + offsets[:, None, None] * axes[:, None, None, :, 1]


def transform_to_patch(points: Tensor, centers: Tensor, axes: Tensor) -> Tensor:
    """Return image `points` (N, K, 2) relative to the patch centers, in patch pixels."""
    a, b, c, d = axes.flatten(1)[:, :, None].unbind(1)
    x, y = (points - centers[:, None]).unbind(-1)
    return torch.stack([d * x - b * y, a * y - c * x], -1) / (a * d - b * c)[..., None]


def draw_rotated_coordinates(batch: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    """Return each pixel's two coordinates in a randomly rotated frame at `centers` (N, 2), shaped like `batch`."""
    offsets = create_offsets(batch.shape[-1], 1, batch.device)
    x, y = offsets - centers[:, 0, None, None, None], offsets[:, None] - centers[:, 1, None, None, None]
    angle = BatchRandom(batch).draw_uniform(0, 2 * math.pi)
    return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()


def draw_smooth_noise(batch: Tensor, cell_count: int) -> Tensor:
    """Return Gaussian noise shaped like `batch`, interpolated from `cell_count` values along each axis."""
    coarse = torch.randn(len(batch), 1, cell_count, cell_count, device=batch.device)
    return functional.interpolate(coarse, batch.shape[-2:], mode="bilinear")


def blur_box(batch: Tensor, size: int) -> Tensor:
    return functional.avg_pool2d(batch, size, 1, size // 2, count_include_pad=False)


def blur_coarsely(batch: Tensor, stride: int, size: int = 3) -> Tensor:
    """Return a fast blur over about `stride * size` pixels."""
    return functional.interpolate(
        blur_box(functional.avg_pool2d(batch, stride), size), batch.shape[-2:], mode="bilinear"
    )


def dilate_mask(mask: Tensor, radius: int) -> Tensor:
    return functional.max_pool2d(mask.float(), 2 * radius + 1, 1, radius)


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def pool_top_logits(logits: Tensor, mask: Tensor, count: int) -> Tensor:
    """Return (N,) means of the `count` highest `logits` inside `mask`, or of fewer if the mask is smaller."""
    top = logits.masked_fill(~mask, -1e4).flatten(1).topk(count).values
    is_valid = top > -1e3
    return (top * is_valid).sum(1) / is_valid.sum(1).clamp(min=1)
