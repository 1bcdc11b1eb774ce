"""Rigid registration of two CTs of one patient, and its local refinement around a lesion."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage as ndi

from lesioncad.follow_up.correlation import correlate_template
from lesioncad.follow_up.sampling import (
    COARSE_SPACING_MM,
    create_grid,
    get_voxel_positions,
    sample_intensity,
    transform_image,
)
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_centroid, compute_volume_mm3, contains_points
from lesioncad.kernels import map_in_threads

_RIGID_SPACING_MM = COARSE_SPACING_MM  # the exhaustive search uses every second voxel
_MAX_AXIAL_SHIFT_MM = 96  # beyond the shifts at which one field of view contains the other
_MIN_OVERLAP_FRACTION = 0.2  # of the smaller scan
_OVERLAP_EXPONENT = 0.25  # a small overlap correlates by chance more easily
_START_COUNT = 3
_MIN_START_SCORE_FRACTION = 0.7  # of the best start's; a weaker peak is not worth optimizing
_SAMPLE_COUNT = 6000
_HIGH_PASS_SIGMA_MM = 18
# The spacing, the Gaussian window's sigma beyond the lesion's radius, and the largest shift of each level, in mm.
_LOCAL_LEVELS = ((COARSE_SPACING_MM, 24, 36), (3.0, 12, 12), (1.5, 6, 4.5))
_SHIFT_PENALTY = 0.03  # in correlation, at the largest shift; it decides in uniform tissue and along a straight edge
_MIN_LEVEL_CORRELATION = 0.3


@dataclass(frozen=True)
class Alignment:
    transform: np.ndarray  # (4, 4): from RAS in the prior scan to RAS in the current scan
    correlation: float  # of the aligned scans, at most 1


def register_scans(prior_ct: Image, ct: Image) -> Alignment:
    """Return the rigid alignment of two scans, whatever their origins and coverage."""
    prior, current = map_in_threads(_resample_scan, (prior_ct, ct))
    prior_detail, current_detail = _apply_high_pass(prior), _apply_high_pass(current)
    scored_alignments = []
    for translation in _search_translations(prior_detail, current_detail):
        transform = _optimize_rigid_transform(prior, current, translation)
        positions = get_voxel_positions(transform_image(prior, transform))
        indices = np.moveaxis(current.to_ijk(positions), -1, 0)[::-1]
        moved = ndi.map_coordinates(current_detail.array, indices, order=1, cval=np.nan)
        is_shared = np.isfinite(moved) & np.isfinite(prior_detail.array)
        correlation = _correlate_values(prior_detail.array[is_shared], moved[is_shared])
        scored_alignments.append(
            (correlation * is_shared.sum() ** _OVERLAP_EXPONENT, Alignment(transform, correlation))
        )
    return max(scored_alignments, key=lambda entry: entry[0])[1]


def refine_alignment(prior_ct: Image, ct: Image, transform: np.ndarray, mask: Image) -> Alignment:
    """Add to `transform` the translation that aligns the tissue around `mask`, a lesion in `prior_ct`.

    The lesion itself has no weight: it may have changed or vanished, and a similar neighbor must not attract it.
    """
    center, radius_mm = compute_centroid(mask), compute_radius_mm(mask)
    transform, correlations = transform.copy(), []
    for min_spacing_mm, margin_mm, max_shift_mm in _LOCAL_LEVELS:
        sigma_mm = radius_mm + margin_mm
        spacing_mm = max(min_spacing_mm, sigma_mm / 10)
        grid = create_grid(center, 2 * sigma_mm, spacing_mm)
        positions = get_voxel_positions(grid)
        is_lesion = contains_points(mask, positions.reshape(-1, 3)).reshape(grid.array.shape)
        weights = np.exp(-0.5 * ((positions - center) ** 2).sum(-1) / sigma_mm**2) * ~ndi.binary_dilation(is_lesion)
        step_count = int(np.ceil(max_shift_mm / spacing_mm))
        search_grid = create_grid(center, (len(weights) // 2 + step_count - 0.5) * spacing_mm, spacing_mm)
        volume = sample_intensity(ct, transform_image(search_grid, transform))
        correlation, overlap = correlate_template(sample_intensity(prior_ct, grid), weights, volume)
        correlation[overlap < _MIN_OVERLAP_FRACTION * weights.sum()] = 0
        squared_shifts = ((np.indices(correlation.shape) / step_count - 1) ** 2).sum(0)
        correlations.append(float(correlation.max()))
        if correlations[-1] >= _MIN_LEVEL_CORRELATION:
            peak = _find_peak(correlation - _SHIFT_PENALTY * squared_shifts)
            transform[:3, 3] += transform[:3, :3] @ (peak[::-1] - step_count) * spacing_mm
    return Alignment(transform, float(np.mean(correlations)))


def compute_radius_mm(mask: Image) -> float:
    """Return the radius of the sphere that has the volume of `mask`."""
    return float(np.cbrt(compute_volume_mm3(mask) * 3 / 4 / np.pi))


def _correlate_values(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's correlation, or 0 where it is undefined."""
    is_defined = len(first) > 1 and first.std() > 0 and second.std() > 0
    return float(np.corrcoef(first, second)[0, 1]) if is_defined else 0.0


def _resample_scan(ct: Image) -> Image:
    corners = ct.get_corners()
    grid = create_grid(corners.mean(0), np.ptp(corners, axis=0) / 2, _RIGID_SPACING_MM)
    return Image(sample_intensity(ct, grid), grid.ijk_to_ras)


def _apply_high_pass(image: Image) -> Image:
    """Subtract the local mean. Otherwise the body's contour, similar at all levels, dominates a correlation."""
    terms = np.stack([np.nan_to_num(image.array), np.isfinite(image.array)])
    total, weight = ndi.gaussian_filter(terms, _HIGH_PASS_SIGMA_MM / _RIGID_SPACING_MM, truncate=2, axes=(1, 2, 3))
    return Image(image.array - total / weight.clip(1e-6), image.ijk_to_ras)


def _search_translations(prior: Image, current: Image) -> list[np.ndarray]:
    """Return the RAS translations from `prior` to `current` at the highest peaks of their correlation."""
    template, volume = (_halve_resolution(image.array) for image in (prior, current))
    padding = np.subtract(template.shape, volume.shape).clip(0) // 2 + int(_MAX_AXIAL_SHIFT_MM / _RIGID_SPACING_MM / 2)
    padding[0] = len(template) - int(_MIN_OVERLAP_FRACTION * min(len(template), len(volume)))
    padded = np.pad(volume, np.column_stack([padding, padding]), constant_values=np.nan)
    correlation, overlap = correlate_template(template, np.ones(template.shape), padded)
    scores = np.where(overlap >= _MIN_OVERLAP_FRACTION * overlap.max(), correlation * overlap**_OVERLAP_EXPONENT, -1)
    peaks = np.argwhere(scores == ndi.maximum_filter(scores, 5))
    peaks = peaks[np.argsort(-scores[tuple(peaks.T)], kind="stable")[:_START_COUNT]]
    peak_scores = scores[tuple(peaks.T)]
    peaks = peaks[peak_scores >= min(_MIN_START_SCORE_FRACTION * peak_scores[0], peak_scores[0])]
    return [current.to_ras(2 * (peak - padding)[::-1]) - prior.to_ras((0, 0, 0)) for peak in peaks]


def _halve_resolution(values: np.ndarray) -> np.ndarray:
    smoothed = ndi.gaussian_filter(np.nan_to_num(values), 1, truncate=2)
    return np.where(np.isfinite(values), smoothed, np.nan)[::2, ::2, ::2]


def _optimize_rigid_transform(prior: Image, current: Image, translation: np.ndarray) -> np.ndarray:
    """Return the 4 x 4 rigid transform that maximizes the correlation, starting from `translation`."""
    (fixed, fixed_mask), (moving, moving_mask) = _convert_to_sitk(prior), _convert_to_sitk(current)
    overlap_corners = [prior.get_corners(), current.get_corners() - translation]
    center = (np.min(overlap_corners, 1).max(0) + np.max(overlap_corners, 1).min(0)) / 2
    rigid = sitk.Euler3DTransform(center.tolist(), 0, 0, 0, translation.tolist())
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # the order of summation, and so the result, would depend on the core count
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(fixed_mask)
    method.SetMetricMovingMask(moving_mask)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1, _SAMPLE_COUNT / prior.array.size), seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(4, 0.2, 40, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScales([100**2] * 3 + [1] * 3)  # a radian moves a typical point by 100 mm
    method.SetInitialTransform(rigid, inPlace=True)
    method.Execute(fixed, moving)
    transform = np.eye(4)
    transform[:3, :3] = np.reshape(rigid.GetMatrix(), (3, 3))
    transform[:3, 3] = rigid.TransformPoint((0, 0, 0))
    return transform


def _convert_to_sitk(image: Image) -> tuple[sitk.Image, sitk.Image]:
    """Return a RAS-aligned `image`, smoothed, and the mask of its scanned voxels. ITK's physical space is RAS."""
    is_scanned = np.isfinite(image.array)
    terms = np.stack([np.nan_to_num(image.array), is_scanned])
    total, weight = ndi.gaussian_filter(terms, 1, truncate=3, axes=(1, 2, 3))
    values = sitk.GetImageFromArray((total / weight.clip(1e-6)).astype(np.float32))
    values.SetSpacing(image.spacing.tolist())
    values.SetOrigin(image.ijk_to_ras[:3, 3].tolist())
    mask = sitk.GetImageFromArray(is_scanned.astype(np.uint8))
    mask.CopyInformation(values)
    return values, mask


def _find_peak(scores: np.ndarray) -> np.ndarray:
    """Return the fractional index of the maximum, from a parabola along each axis."""
    index = np.array(np.unravel_index(scores.argmax(), scores.shape))
    peak = index.astype(float)
    for axis, step in enumerate(np.eye(3, dtype=int)):
        if 0 < index[axis] < scores.shape[axis] - 1:
            before, at, after = (scores[tuple(index + sign * step)] for sign in (-1, 0, 1))
            peak[axis] += (after - before) / (2 * max(2 * at - before - after, 1e-9))
    return peak
