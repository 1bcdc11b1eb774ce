"""`prepare` for masses: each annotated mammogram becomes a preprocessed image with label maps."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast, find_breast
from lesioncad.mammo.masses.preprocessing import Preprocessing, preprocess_mammogram, resample_to_grid
from lesioncad.training.config import TrainingConfig
from lesioncad.training.mammo.base_model import copy_base_model
from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import CaseFiles
from lesioncad.training.mammo.ground_truth import Case, Lesion
from lesioncad.training.mammo.preparation import (
    DatasetOptions,
    find_configured_cases,
    log_skipped_cases,
    write_case_shards,
)
from lesioncad.training.mammo.shard_images import Shard, Split, encode_jpeg
from lesioncad.training.masses import labels
from lesioncad.training.masses.initialization import write_pretrained_weights
from lesioncad.training.masses.labels import LABEL_STRIDE

_VALIDATION_JPEG_QUALITY = 98
_GLAND_FRACTIONS = (0.08, 0.22, 0.42, 0.6)  # of the breast's area, for the densities A to D
_SKIN_MM = 4.0


def prepare_shards(config: TrainingConfig, data_directory: Path, shard_directory: Path) -> None:
    """Write the shards of the data sets that `config` names, and its base model or pretrained weights."""
    cases, executor = find_configured_cases(config, data_directory), CaseExecutor()
    if "base_model" in config.options:
        copy_base_model("masses", data_directory / config.options["base_model"], shard_directory)
    shard_directory.mkdir(parents=True, exist_ok=True)
    if "pretrained" in config.options:
        write_pretrained_weights(config.options["pretrained"], shard_directory)
    prepare_cases(config, cases, shard_directory, executor)
    log_skipped_cases(executor)


def prepare_cases(
    config: TrainingConfig, cases: Sequence[CaseFiles], shard_directory: Path, executor: CaseExecutor
) -> None:
    """Write the training and validation shards of `cases`."""
    preprocessing = Preprocessing(**config.options["preprocessing"])
    write_case_shards(partial(build_shard, preprocessing), config, cases, shard_directory, executor)


def build_shard(preprocessing: Preprocessing, files: CaseFiles, options: DatasetOptions, split: Split) -> Shard | None:
    """Return the shard of a case, or None if its report has findings but none of them is annotated."""
    case = files.read_case()
    if files.has_unlisted_findings and not case.lesions:
        return None
    breast = find_breast(case.image)
    grid = preprocess_mammogram(case.image, breast, preprocessing)
    pixels = (grid.array[0] * (255 / preprocessing.max_level)).round().astype(np.uint8)
    arrays = {
        "image_jpeg": encode_jpeg(pixels, options.jpeg_quality if split == "training" else _VALIDATION_JPEG_QUALITY),
        "labels": _compute_label_map(case, breast, grid, files.density),
    }
    masses = []
    for index, lesion in enumerate(case.select_lesions("mass")):
        description, arrays[f"mask{index}"] = _describe_mass(lesion, case.image, grid, options)
        masses.append(description)
    metadata = {
        "density": files.density,
        "is_normal": not case.lesions,
        "is_malignant": files.is_malignant,
        "masses": masses,
    }
    return metadata, arrays


def _describe_mass(
    lesion: Lesion, image: Image, grid: Image, options: DatasetOptions
) -> tuple[dict[str, Any], np.ndarray]:
    """Return the mass's geometry in pixels of `grid`, and its coverage (0 to 255) in a block at "origin"."""
    corners = np.pad(np.reshape(lesion.box, (2, 2)) - 0.5, ((0, 0), (0, 1)))
    box = np.sort(grid.to_ijk(image.to_ras(corners))[:, :2], 0)
    center, origin, block = box.mean(0), np.zeros(2), np.zeros((1, 1), np.uint8)
    if lesion.mask is not None:
        coverage = (255 * resample_to_grid(image.with_array(lesion.mask[None]), grid)).astype(np.uint8)
        for rows, columns in ndi.find_objects((coverage > 0).view(np.uint8)):
            block, origin = np.pad(coverage[rows, columns], 1), np.array([columns.start, rows.start]) - 1
            center = origin + ndi.center_of_mass(block)[::-1]
    description = {
        "center": center.tolist(),
        "radius": lesion.diameter_mm / 2 / grid.spacing[0],
        "box": box.ravel().tolist(),
        "origin": origin.tolist(),
        "contour": options.contours if lesion.has_contour and block.any() else "none",
        "is_malignant": lesion.is_malignant,
    }
    return description, block


def _compute_label_map(case: Case, breast: Breast, grid: Image, density: int | None) -> np.ndarray:
    """Return tissue classes and lesion flags. All classes but the lesions are pseudo-labels from image processing."""

    def resample(image: Image) -> np.ndarray:
        return resample_to_grid(image, grid, LABEL_STRIDE)

    inside, muscle = resample(breast.mask) > 0, resample(breast.pectoral) > 0.5
    tissue = np.full(inside.shape, labels.FAT_OR_GLAND, np.uint8)
    skin = ndi.distance_transform_edt(inside) * LABEL_STRIDE * grid.spacing[0] <= _SKIN_MM
    if density is not None and (parenchyma := inside & ~muscle & ~skin).any():
        smooth = ndi.gaussian_filter(grid.array[0], LABEL_STRIDE)[::LABEL_STRIDE, ::LABEL_STRIDE]
        is_gland = smooth > np.quantile(smooth[parenchyma], 1 - _GLAND_FRACTIONS[density])
        tissue = np.where(is_gland, labels.GLAND, labels.FAT).astype(np.uint8)
    tissue[skin], tissue[muscle] = labels.SKIN, labels.MUSCLE
    flags = np.zeros_like(tissue)
    for lesion in sorted(case.lesions, key=lambda lesion: lesion.kind == "mass"):
        cells = resample(case.image.with_array(lesion.rasterize(case.image.array.shape[1:])[None])) > 0.5
        flags[cells] |= {"mass": 0, "calcifications": labels.CALCIFICATIONS, "other": labels.OTHER_LESION}[lesion.kind]
        flags[cells] |= {True: labels.MALIGNANT, False: 0, None: labels.UNKNOWN_PATHOLOGY}[lesion.is_malignant]
        if lesion.kind != "calcifications":
            tissue[cells] = labels.LESION if lesion.kind == "mass" and lesion.has_contour else labels.UNKNOWN_TISSUE
    return np.where(inside, tissue, labels.AIR).astype(np.uint8) | flags
