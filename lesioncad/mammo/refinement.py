"""Correction of a mass's mask with include and exclude points."""

from dataclasses import replace

import numpy as np

from lesioncad.atomic_write import StrPath
from lesioncad.errors import InvalidArgumentError, UnsupportedInputError
from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_centroid, compute_volume_mm3
from lesioncad.mammo.breast import check_mammogram, find_breast
from lesioncad.mammo.masses.detect import create_finding
from lesioncad.mammo.masses.model import load_mass_model
from lesioncad.mammo.masses.preprocessing import preprocess_mammogram
from lesioncad.mammo.masses.segmenter import Prompts

_MAX_INCLUDE_OFFSET = 0.4  # of the patch's width, from its center


def refine_mass(
    mammogram: Image, finding: Finding, include_ras: np.ndarray, exclude_ras: np.ndarray, *, model: StrPath | None
) -> Finding:
    """The part of `refine_finding` for a mammogram. `include_ras` and `exclude_ras` are validated (N, 3) points."""
    check_mammogram(mammogram)
    if finding.lesion_type.is_scattered:
        raise UnsupportedInputError(f"Points cannot refine a finding of the kind {finding.kind!r}. Edit its mask.")
    loaded, breast = load_mass_model(model), find_breast(mammogram)
    grid = preprocess_mammogram(mammogram, breast, loaded.preprocessing)
    prompts = Prompts(grid.to_ijk(include_ras)[:, :2].round(4), grid.to_ijk(exclude_ras)[:, :2].round(4))
    center, last = grid.to_ijk(compute_centroid(finding.outline))[:2].round(4), np.subtract(grid.array.shape[:0:-1], 1)
    if not all(((point > -1) & (point < last + 1)).all() for point in (center, *prompts.include)):
        raise InvalidArgumentError("The finding or an include point lies outside the breast. Place it on the mass.")
    radius = np.sqrt(compute_volume_mm3(finding.outline) / finding.outline.spacing[2] / np.pi) / grid.spacing[0]
    segmenter = loaded.segmenter
    for use_augmentation in (False, True):
        min_step = np.abs(prompts.include - center).max(initial=0) / (_MAX_INCLUDE_OFFSET * segmenter.patch_size)
        step = max(segmenter.compute_step(radius), min_step)
        segmentation = segmenter.segment_patch(grid.array[0], center, step, prompts, use_augmentation)
        center, radius = segmentation.center, segmentation.radius
    refined = create_finding(segmentation, mammogram, breast, grid)
    return replace(finding, ras=refined.ras, outline=refined.outline, measurement=refined.measurement)
