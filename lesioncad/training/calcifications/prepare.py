"""`prepare` for calcifications: tiles around the annotated regions and around the most similar normal tissue."""

import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import find_breast
from lesioncad.training.config import TrainingConfig
from lesioncad.training.mammo.base_model import copy_base_model
from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import CaseFiles
from lesioncad.training.mammo.ground_truth import Case
from lesioncad.training.mammo.preparation import (
    DatasetOptions,
    find_configured_cases,
    log_skipped_cases,
    write_case_shards,
)
from lesioncad.training.mammo.shard_images import Shard, Split, encode_jpeg

_FINEST_PIXEL_MM, _COARSEST_PIXEL_MM = 0.085, 0.3
_CELL_SIZE = 8  # pixels; that of JPEG's blocks too, so that a JPEG source is recompressed with little loss
_TILE_MM = 40
_REGION_MARGIN_MM = 12
_MIN_DEPTH_MM = 2.5
_ANCHOR_COUNT = 32


def prepare_shards(config: TrainingConfig, data_directory: Path, shard_directory: Path) -> None:
    """Write the shards of the data sets that `config` names."""
    cases, executor = find_configured_cases(config, data_directory), CaseExecutor()
    if "base_model" in config.options:
        copy_base_model("calcifications", data_directory / config.options["base_model"], shard_directory)
    write_case_shards(build_shard, config, cases, shard_directory, executor)
    log_skipped_cases(executor)


def build_shard(files: CaseFiles, options: DatasetOptions, split: Split) -> Shard | None:
    """Return tiles for training or the whole image for validation; None if the case may have unannotated clusters."""
    pattern = options.negative_findings
    if files.has_unlisted_findings and not (pattern and re.search(pattern, files.image_row.get("findings", ""))):
        return None
    if files.pixel_mm is not None and np.max(files.pixel_mm) > _COARSEST_PIXEL_MM:
        return None
    case = files.read_case()
    regions = case.select_lesions("calcifications")
    if split == "validation":
        return _build_validation_shard(case, options, is_normal=not (case.lesions or files.has_unlisted_findings))
    pixels, pixel_mm = _convert_to_uint8(case.image)
    shape = pixels.shape[0] // _CELL_SIZE, pixels.shape[1] // _CELL_SIZE
    cell_mm = _CELL_SIZE * pixel_mm[::-1]

    def sample_cells(array: np.ndarray) -> np.ndarray:
        scales = np.divide(array.shape, pixels.shape) * _CELL_SIZE
        return array[np.ix_(*(((np.arange(n) + 0.5) * s).astype(int) for n, s in zip(shape, scales, strict=True)))]

    inside = np.ones(shape, bool)
    if not options.is_cropped:
        inside = sample_cells(find_breast(case.image).depth_mm.array[0]) >= _MIN_DEPTH_MM
    masks = [sample_cells(region.rasterize(case.image.array.shape[1:])) for region in regions]
    in_region = np.any([np.zeros(shape, bool), *masks], 0)
    density = ndi.gaussian_filter(_compute_peak_strength(pixels, shape) * inside, 2.5 / cell_mm) + 1e-3
    rng = np.random.default_rng(zlib.crc32(files.name.encode()))

    # The box in cells, the weights of its anchors, and its region.
    selections: list[tuple[tuple[slice, ...], np.ndarray, Any]] = []
    for region, mask in zip(regions, masks, strict=True):
        if mask.any():
            cells, margin = np.argwhere(mask), _REGION_MARGIN_MM / cell_mm
            selections.append((_clip_box(cells.min(0) - margin, cells.max(0) + 1 + margin), density * mask, region))
    background = density * inside * (ndi.distance_transform_edt(~in_region, cell_mm) > 8 if masks else 1)
    remaining = background.copy()
    for index in range(options.tile_count):
        if not remaining.any():
            break
        # All tiles but the last of several lie on the densest peaks, which are the hard negatives.
        is_random = index > 0 and index == options.tile_count - 1
        flat_index = rng.choice(np.flatnonzero(remaining)) if is_random else remaining.argmax()
        size = _TILE_MM / cell_mm
        low = np.clip(np.unravel_index(flat_index, shape) - size / 2, 0, np.maximum(shape - size, 0))
        box = _clip_box(low, low + size + 1)
        remaining[box] = 0
        selections.append((box, background, None))

    tiles: list[dict[str, Any]] = []
    arrays = {}
    for box, weights, region in selections:
        tile_weights = weights[box]
        if not tile_weights.any():
            continue
        rows, columns = (slice(part.start * _CELL_SIZE, part.stop * _CELL_SIZE) for part in box)
        height, width = np.multiply(tile_weights.shape, _CELL_SIZE)
        picks = rng.choice(tile_weights.size, _ANCHOR_COUNT, p=tile_weights.ravel() / tile_weights.sum())
        anchors = (np.column_stack(np.unravel_index(picks, tile_weights.shape)[::-1]) + 0.5) * _CELL_SIZE - 0.5
        arrays[f"image{len(tiles)}_jpeg"] = encode_jpeg(pixels[rows, columns][:height, :width], options.jpeg_quality)
        arrays[f"region{len(tiles)}"] = in_region[box].astype(np.uint8)
        is_malignant = region.is_malignant if region else None
        tiles.append({"is_positive": region is not None, "is_malignant": is_malignant, "anchors": anchors.tolist()})
    return {"pixel_mm": pixel_mm.tolist(), "cell_size": _CELL_SIZE, "tiles": tiles}, arrays


def _build_validation_shard(case: Case, options: DatasetOptions, is_normal: bool) -> Shard | None:
    """Only normal images and images with a region are needed. They are lossless, since noise sets the threshold."""
    regions = case.select_lesions("calcifications")
    if not (regions or is_normal):
        return None
    metadata = {
        "pixel_mm": case.image.spacing[:2].tolist(),
        "is_cropped": options.is_cropped,
        "is_normal": is_normal,
        "regions": [{"box": region.box, "is_malignant": region.is_malignant} for region in regions],
    }
    masks = {f"mask{index}": region.rasterize(case.image.array.shape[1:]) for index, region in enumerate(regions)}
    return metadata, {"image": case.image.array[0], **masks}


def _convert_to_uint8(image: Image) -> tuple[np.ndarray, np.ndarray]:
    """Return 8-bit pixels no finer than _FINEST_PIXEL_MM, and their (column, row) size in mm."""
    pixels, pixel_mm = image.array[0], image.spacing[:2]
    if pixels.dtype == np.uint8 and pixel_mm.min() >= _FINEST_PIXEL_MM:
        return pixels, pixel_mm
    width, height = np.round(pixels.shape[::-1] * pixel_mm / np.maximum(pixel_mm, 0.1)).astype(int).tolist()
    resized = PIL.Image.fromarray(pixels.astype(np.float32)).resize((width, height), PIL.Image.Resampling.BICUBIC)
    scaled = (np.asarray(resized) - pixels.min()) * (255 / float(np.ptp(pixels)))
    return scaled.clip(0, 255).round().astype(np.uint8), pixel_mm * pixels.shape[::-1] / (width, height)


def _compute_peak_strength(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return how far each cell's brightest band-pass value exceeds the local noise, from 0 to 4."""
    cropped = pixels[: shape[0] * _CELL_SIZE, : shape[1] * _CELL_SIZE].astype(np.float32)
    detail = ndi.uniform_filter(cropped, 2) - ndi.uniform_filter(cropped, 8)
    blocks = detail.reshape(shape[0], _CELL_SIZE, shape[1], _CELL_SIZE)
    noise = np.exp(ndi.uniform_filter(np.log(np.abs(blocks).mean(1).mean(2) + 0.2), 7))
    return np.clip(blocks.max(1).max(2) / noise - 4, 0, 4)


def _clip_box(low: np.ndarray, high: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(max(0, int(start)), int(stop)) for start, stop in zip(low, high, strict=True))
