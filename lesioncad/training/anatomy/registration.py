"""Groupwise registration, which turns a few landmarks a scan into dense canonical coordinates.

Each scan gets a scale, an offset and a displacement grid. They are fitted so that its landmarks reach their canonical
positions and its tissue matches the atlas, which is the mean of all registered scans.
"""

from collections.abc import Sequence

import torch
from torch.nn import functional

from lesioncad.training.anatomy.scans import Scan, sample_volume, smooth_volume

ATLAS_CENTER = (0.0, 0.0, -180.0)
ATLAS_SIZE_MM = (432.0, 336.0, 960.0)
# Low HU, high HU and weight of three channels: not air, not fat, and bone. The second saturates below enhanced vessels.
ATLAS_WINDOWS = ((-900, -200, 0.7), (-90, 20, 1.0), (130, 400, 0.6))
# Control grid (z, y, x), atlas spacing in mm, and learning rate in mm, from coarse to fine.
_STAGES = (((6, 2, 2), 16.0, 2.0), ((12, 5, 6), 12.0, 1.5), ((20, 9, 12), 8.0, 1.0), ((32, 15, 20), 4.8, 0.6))
_STEPS_PER_ATLAS_UPDATE = 10
_SMOOTHNESS_WEIGHT = 0.25
_LANDMARK_WEIGHT = 0.002
_SCALE_WEIGHT = 0.02
_CENTRAL_RADIUS_MM = 70.0


def register_scans(
    scans: Sequence[Scan], landmarks: torch.Tensor, canonical_landmarks: torch.Tensor, point_count: int, rounds: int
) -> torch.Tensor:
    """Return the canonical coordinates in mm on each scan's control grid, as (scan, 3, z, y, x).

    The grid's first and last nodes lie on the scan's faces. `landmarks` is (scan, landmark, 3) in RAS, with NaN where
    a landmark is absent, and `canonical_landmarks` is (landmark, 3). Each stage updates the atlas `rounds` times, from
    `point_count` random points a scan.
    """
    size_mm = torch.stack([scan.size_mm for scan in scans])
    is_labeled = landmarks.isfinite().all(2)
    landmark_points = torch.stack([scan.normalize_points(ras) for scan, ras in zip(scans, landmarks, strict=True)])
    landmark_points = landmark_points.nan_to_num()
    scale, offset = _fit_similarity(landmark_points * size_mm[:, None] / 2, canonical_landmarks, is_labeled)
    # In percent, so that one learning rate suits it and the displacements in mm.
    stretch = torch.zeros_like(size_mm, requires_grad=True)
    displacement = offset[:, :, None, None, None]
    features = [_compute_features(scan.hu) for scan in scans]

    def compute_field() -> torch.Tensor:
        half_size = size_mm / 2 * scale[:, None] * (stretch / 300).exp()
        axes = [torch.linspace(-1, 1, size, device=size_mm.device) for size in displacement.shape[2:]]
        grid = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1])
        return grid * half_size[:, :, None, None, None] + displacement

    for grid_shape, spacing_mm, learning_rate in _STAGES:
        displacement = functional.interpolate(displacement.detach(), grid_shape, mode="trilinear", align_corners=True)
        optimizer = torch.optim.Adam([displacement.requires_grad_(), stretch], learning_rate, betas=(0.8, 0.99))
        cell_mm = size_mm / (size_mm.new_tensor(grid_shape[::-1]) - 1)
        samples = [
            _sample_points(scan, volume, spacing_mm, 4 * point_count)
            for scan, volume in zip(scans, features, strict=True)
        ]
        points, values = (torch.stack(part) for part in zip(*samples, strict=True))
        for step in range(rounds * _STEPS_PER_ATLAS_UPDATE):
            field = compute_field()
            if step % _STEPS_PER_ATLAS_UPDATE == 0:
                atlas = compute_atlas(sample_fields(field.detach(), points), values, spacing_mm)
            batch = slice(step % 4, None, 4)
            expected = sample_volume(atlas, _normalize_canonical(sample_fields(field, points[:, batch])))
            image_loss = (expected.permute(1, 2, 0) - values[:, batch]).square().sum(2).mean(1)
            error = sample_fields(field, landmark_points) - canonical_landmarks
            landmark_loss = ((error.square().sum(2) + 25).sqrt() * is_labeled).sum(1)
            smoothness_loss = sum(
                displacement.diff(dim=4 - axis).square().sum(1).mean((1, 2, 3)) / cell_mm[:, axis] ** 2
                for axis in range(3)
            )
            # A common stretch would change the atlas's size without changing the image loss.
            scale_loss = (stretch / 300).square().sum(1) + 100 * (stretch / 300).mean(0).square().sum()
            loss = image_loss + _LANDMARK_WEIGHT * landmark_loss + _SMOOTHNESS_WEIGHT * smoothness_loss
            optimizer.zero_grad()
            (loss + _SCALE_WEIGHT * scale_loss).sum().backward()
            optimizer.param_groups[0]["lr"] = learning_rate * (1 - 0.8 * step / (rounds * _STEPS_PER_ATLAS_UPDATE))
            optimizer.step()
    return compute_field().detach()


def sample_fields(fields: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """Interpolate `fields` (scan, 3, z, y, x) at normalized `points` (scan, point, 3). Returns (scan, point, 3)."""
    values = functional.grid_sample(fields, points[:, None, None], padding_mode="border", align_corners=True)
    return values[:, :, 0, 0].transpose(1, 2)


def render_atlas(scans: Sequence[Scan], fields: torch.Tensor, spacing_mm: float, point_count: int) -> torch.Tensor:
    """Return the mean `ATLAS_WINDOWS` of the registered scans, as (3, z, y, x)."""
    points = torch.rand(len(scans), point_count, 3, device=fields.device) * 2 - 1
    values = [_compute_features(sample_volume(scan.hu, part)).T for scan, part in zip(scans, points, strict=True)]
    return compute_atlas(sample_fields(fields, points), torch.stack(values), spacing_mm)


def compute_atlas(canonical: torch.Tensor, values: torch.Tensor, spacing_mm: float) -> torch.Tensor:
    """Average `values` (..., channel) at the positions `canonical` (..., 3). Returns (channel, z, y, x)."""
    width, depth, height = shape = [round(size / spacing_mm) for size in ATLAS_SIZE_MM]
    normalized = _normalize_canonical(canonical.reshape(-1, 3))
    index = ((normalized.clamp(-0.9999, 0.9999) + 1) / 2 * normalized.new_tensor(shape)).long()
    values = functional.pad(values.reshape(len(index), -1), (0, 1), value=1.0)
    sums = values.new_zeros(height * depth * width, values.shape[1])
    sums.index_add_(0, (index[:, 2] * depth + index[:, 1]) * width + index[:, 0], values)
    sums = sums.T.reshape(-1, height, depth, width)
    # The smoothed term fills voxels that few points reach, and leaves the others sharp.
    sums = 0.05 * sums + functional.avg_pool3d(sums, 3, 1, 1) * 0.3 + 0.01 * smooth_volume(sums, 2)
    return sums[:-1] / sums[-1:].clamp(min=1e-6)


def _normalize_canonical(canonical: torch.Tensor) -> torch.Tensor:
    return (canonical - canonical.new_tensor(ATLAS_CENTER)) * 2 / canonical.new_tensor(ATLAS_SIZE_MM)


def _fit_similarity(
    source: torch.Tensor, target: torch.Tensor, is_labeled: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each scan's least-squares scale and offset. The scale tends to 1 where landmarks are close together."""
    weight = (is_labeled / is_labeled.sum(1, keepdim=True))[:, :, None]
    source_mean, target_mean = (weight * source).sum(1), (weight * target).sum(1)
    source, target = source - source_mean[:, None], target - target_mean[:, None]
    prior_mm2 = 60.0**2
    scale = ((weight * source * target).sum((1, 2)) + prior_mm2) / ((weight * source**2).sum((1, 2)) + prior_mm2)
    return scale, target_mean - scale[:, None] * source_mean


def _compute_features(hu: torch.Tensor) -> torch.Tensor:
    return torch.cat([((hu - low) / (high - low)).clamp(0, 1) * weight for low, high, weight in ATLAS_WINDOWS])


def _sample_points(
    scan: Scan, features: torch.Tensor, spacing_mm: float, point_count: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return normalized points, half of them near the body's axis, and the smoothed `features` at them."""
    profile = scan.body[0].sum(0)
    axis_xy = torch.stack(
        [
            (part * torch.linspace(-1, 1, len(part), device=part.device)).sum()
            for part in (profile.sum(0), profile.sum(1))
        ]
    )
    points = torch.rand(point_count, 3, device=features.device) * 2 - 1
    radius_mm = _CENTRAL_RADIUS_MM * torch.where(torch.rand_like(points[:, :1]) < 0.5, 0.55, 1.3)
    points[:, :2] = axis_xy / profile.sum() + torch.randn_like(points[:, :2]) * radius_mm * 2 / scan.size_mm[:2]
    # Points outside the scan are reflected into it.
    points = 1 - ((points + 1) % 4 - 2).abs()
    factor = max(1, int(spacing_mm / 5))
    depth, height, width = (size // factor for size in features.shape[1:])
    smoothed = functional.adaptive_avg_pool3d(features, (depth, height, width))
    return points, sample_volume(smooth_volume(smoothed, int(spacing_mm > 6)), points).T
