"""Segmentation of a mammogram by clustering its tiles, on the paper's features or on learned ones."""

from typing import Literal, get_args

import numpy as np

from lesioncad.atomic_write import StrPath
from lesioncad.chaos.linkage import Method, link_points
from lesioncad.errors import InputError, InvalidArgumentError
from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast, find_breast
from lesioncad.mammo.tile_clustering import BACKGROUND, BORDER, PECTORAL, TISSUE, TileClustering
from lesioncad.mammo.tile_embeddings import compute_tile_embeddings
from lesioncad.mammo.tile_features import compute_principal_components, compute_tile_features

MAX_TILES = 1_000_000

Features = Literal["paper", "learned"]


def cluster_tiles(
    mammogram: Image,
    *,
    tile_mm: float = 2.0,
    method: Method = "chaos",
    features: Features = "paper",
    model: StrPath | None = None,
    n_neighbors: int = 20,
    border_mm: float = 4.0,
    random_state: int = 0,
    breast: Breast | None = None,
) -> TileClustering:
    """Cluster once, for every threshold.

    With the paper's `features`, a strip of `border_mm` and the pectoral muscle are excluded and get their own labels.
    "learned" clusters the whole breast on the tile embeddings of the mass `model`.
    """
    if features not in get_args(Features):
        raise InvalidArgumentError(f"features must be 'paper' or 'learned', but is {features!r}.")
    breast = breast or find_breast(mammogram)
    height, width = tile_shape = _compute_tile_shape(mammogram, tile_mm)
    # Tiles are counted from the chest wall, so that left and right give mirrored results.
    outward_step = breast.outward_step
    rows, columns = np.array(mammogram.array.shape[1:]) // tile_shape
    scale = np.diag([width, height, 1.0, 1.0])
    scale[:2, 3] = (width - 1) / 2, (height - 1) / 2
    if outward_step < 0:
        scale[0, 3] += mammogram.array.shape[2] - columns * width
    centers = np.ix_((np.arange(rows) + 0.5) * height, (np.arange(columns) + 0.5) * width)
    cells = breast.compute_map_indices(mammogram, *centers)
    depth = breast.depth_mm.array[0][cells]
    zones = np.where(depth == 0, BACKGROUND, TISSUE).astype(np.uint8)
    if features == "paper":
        conditions = [depth == 0, depth <= border_mm, breast.pectoral.array[0][cells]]
        zones = np.select(conditions, [BACKGROUND, BORDER, PECTORAL], TISSUE).astype(np.uint8)
    is_selected = zones == TISSUE
    if not is_selected.any():
        raise InputError(f"No tile of {tile_mm:g} mm fits inside the breast. Check the pixel size and the tile size.")
    if features == "learned":
        points = compute_tile_embeddings(mammogram, breast, tile_shape, is_selected, model)
    else:
        pixels = mammogram.array[0, :, ::outward_step]
        samples = pixels[tuple(axis.astype(int) for axis in centers)][is_selected].astype(float)
        low, high = np.quantile(samples, [0.001, 0.999])
        points = compute_principal_components(
            compute_tile_features(pixels, tile_shape, is_selected, (low, high if high > low else low + 1))
        )
    hierarchy = link_points(points, n_neighbors, method, np.random.default_rng(random_state))
    threshold = hierarchy.select_threshold()
    return TileClustering(
        zones=Image(zones[None, :, ::outward_step].copy(), mammogram.ijk_to_ras @ scale),
        tile_pixels=tile_shape,
        depth_mm=depth[:, ::outward_step].copy(),
        tiles=np.arange(zones.size).reshape(zones.shape)[:, ::outward_step][is_selected],
        points=points,
        hierarchy=hierarchy,
        method=method,
        theta=threshold.theta,
        theta_note=threshold.note,
        plateau=threshold.plateau,
        features=features,
    )


def _compute_tile_shape(mammogram: Image, tile_mm: float) -> tuple[int, int]:
    if not 0 < tile_mm <= 50:
        raise InputError(f"The tile size is {tile_mm} mm. Give one above 0 and up to 50 mm; the paper's is 2 mm.")
    height, width = np.maximum(2, np.round(tile_mm / mammogram.spacing[1::-1])).astype(int).tolist()
    if mammogram.array.size / (height * width) > MAX_TILES:
        raise InputError(f"Tiles of {tile_mm:g} mm would number over {MAX_TILES:,}. Choose larger tiles.")
    return height, width
