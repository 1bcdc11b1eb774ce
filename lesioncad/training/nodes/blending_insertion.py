"""A small node simulator that needs no PyTorch, for the demo, for tests, and as a second simulator in evaluations.

It shares no shape, texture or deformation with `synthesis`, so a model that does much worse here has overfitted that.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi
from scipy.special import logsumexp

from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import get_foreground_positions
from lesioncad.nodes.localizer import compute_station_distance, create_search_region
from lesioncad.nodes.resampling import convert_to_int16, resample_to_lattice

_SITE_SPACING_MM = 2.5
_MAX_STATION_DISTANCE = 0.2
_MIN_FAT_FRACTION = 0.3  # with less, the node would lie within an organ
_FAT_HU = (-160, -20)
_REPLACEABLE_HU = (-300, 140)  # lung, bone and enhanced vessels keep their values
_NODE_HU = (45, 70)
_FACE_COUNT = 40
_BLUR_MM = 0.6


def insert_demo_nodes(ct: Image, seed: int = 0) -> tuple[Image, list[Finding]]:
    """Return a canonical copy of a chest CT with up to four enlarged mediastinal nodes, and those nodes."""
    return insert_blended_nodes(ct, (12, 14, 17, 20), seed, "mediastinum")


def insert_blended_nodes(
    ct: Image, short_axes_mm: Sequence[float], seed: int, region: str = "auto", occupied: Sequence[np.ndarray] = ()
) -> tuple[Image, list[Finding]]:
    """Return a canonical copy of `ct` with nodes in the fat of the nodal stations of `region`, and those nodes.

    A node for which no site has enough fat is omitted. The nodes keep clear of the RAS points `occupied`.
    """
    rng, search = np.random.default_rng(seed), create_search_region(ct, region)
    grid = resample_to_lattice(ct, search.low, search.high, _SITE_SPACING_MM)
    is_fat = _is_between(grid.array, _FAT_HU)
    # Partial volume at the lung's surface has the density of fat, so lung counts against a site.
    suitability = is_fat.astype(np.float32) - ~_is_between(grid.array, (_REPLACEABLE_HU[0], 300))
    sites, corners = get_foreground_positions(grid.with_array(is_fat)), ct.get_corners()
    is_station = compute_station_distance(search.anatomy, sites) < _MAX_STATION_DISTANCE
    is_station &= search.anatomy.get_regions(sites) == region if region != "auto" else search.contains(sites)
    end_distance_mm = np.minimum(sites[:, 2] - corners[:, 2].min(), corners[:, 2].max() - sites[:, 2])
    result, centers, nodes = convert_to_int16(ct.to_canonical()), list(occupied), []
    for short_axis_mm in sorted(short_axes_mm, reverse=True):
        fat_fraction = ndi.gaussian_filter(suitability, 0.35 * short_axis_mm / _SITE_SPACING_MM, truncate=2)[is_fat]
        is_free = is_station & (fat_fraction > _MIN_FAT_FRACTION) & (end_distance_mm > short_axis_mm)
        for center in centers:
            is_free &= np.linalg.norm(sites - center, axis=1) > short_axis_mm + 14
        if is_free.any():
            centers.append(sites[np.where(is_free, fat_fraction + rng.gumbel(0, 0.02, len(sites)), -1).argmax()])
            if (mask := _blend_node(result, centers[-1], short_axis_mm, rng)).array.any():
                nodes.append(mask)
    return result, [Finding.from_mask("node", None, result, mask) for mask in nodes]


def _blend_node(ct: Image, center: np.ndarray, short_axis_mm: float, rng: np.random.Generator) -> Image:
    """Blend a rounded polyhedron into `ct` in place, and return its mask."""
    radii = short_axis_mm / 2 * np.array([1, rng.uniform(1.1, 1.35), rng.uniform(1.0, 1.4)])
    block = ct.crop(ct.compute_bounding_box([center - radii.max() - 4, center + radii.max() + 4]))
    offsets = block.to_ras(np.moveaxis(np.indices(block.array.shape)[::-1], 0, -1)) - center
    angle = rng.uniform(0, np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    normals = rng.normal(size=(_FACE_COUNT, 3))
    normals = np.vstack([normals / np.linalg.norm(normals, axis=1, keepdims=True), np.eye(3), -np.eye(3)])
    distance_mm = (logsumexp(20 * (offsets @ rotation / radii) @ normals.T, -1) / 20 - 1) * radii[0]
    smoothed = ndi.uniform_filter(block.array, (1, 3, 3))
    occupancy = (0.5 - distance_mm / block.spacing[0]).clip(0, 1) * _is_between(smoothed, _REPLACEABLE_HU)
    components, _ = ndi.label(occupancy > 0.5)
    mask = (components > 0) & (components == np.bincount(components[components > 0], minlength=1).argmax())
    weight = ndi.gaussian_filter(occupancy * ndi.binary_dilation(mask, iterations=2), _BLUR_MM / block.spacing[::-1])
    node_hu = rng.uniform(*_NODE_HU) + _sample_texture(ct.array, mask.shape, rng)
    block.array[:] = (block.array + weight * (node_hu - block.array)).round()
    return block.with_array(mask)


def _sample_texture(hu: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return the high-frequency residual of a homogeneous block of soft tissue, which has the scan's own noise."""
    windows = np.lib.stride_tricks.sliding_window_view(hu, shape)
    blocks = [windows[tuple(rng.integers(windows.shape[:3]))] for _ in range(60)]
    block = min(blocks, key=lambda block: block.std() + abs(block.mean() - 50)).astype(np.float32)
    residual = block - ndi.median_filter(block, (1, 5, 5))
    limit = 4.5 * np.median(np.abs(residual))
    return residual.clip(-limit, limit)


def _is_between(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return (values > limits[0]) & (values < limits[1])
