"""The mass at a click."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.atomic_write import StrPath
from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image, validate_point
from lesioncad.imaging.masks import contains_point
from lesioncad.kernels import run_concurrently
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.masses.candidates import MAP_NAMES, MassCandidate, create_candidate
from lesioncad.mammo.masses.detect import apply_scores, create_finding
from lesioncad.mammo.masses.heatmap import MAP_STRIDE
from lesioncad.mammo.masses.model import MassModel, load_mass_model
from lesioncad.mammo.masses.preprocessing import preprocess_mammogram
from lesioncad.mammo.masses.segmentation import MassSegmentation

# In radii. Readers aim at the center, and a larger value would make the mask follow an imprecise click.
PROMPT_OFFSET_FRACTION = 0.2
# Around a clicked mass, for the detector. With less, its logit falls below that on the whole breast.
_CONTEXT_MM = 40


def mass_at(mammogram: Image, ras: ArrayLike, *, model: StrPath | None = None) -> Finding | None:
    """Segment and score whatever lies at `ras`, however faint. Returns None outside the breast."""
    loaded = load_mass_model(model)
    breast = find_breast(mammogram)
    if not contains_point(breast.mask, validate_point(ras)):
        return None
    grid = preprocess_mammogram(mammogram, breast, loaded.preprocessing)
    pixels = grid.array[0]
    segmentation = loaded.segmenter.segment_point(pixels, grid.to_ijk(ras)[:2].round(4), PROMPT_OFFSET_FRACTION)
    candidate, finding = run_concurrently(
        partial(score_segmentation, loaded, pixels, segmentation),
        partial(create_finding, segmentation, mammogram, breast, grid),
    )
    return apply_scores(finding.with_provenance(origin="clicked"), candidate, loaded.calibration)


def score_segmentation(model: MassModel, pixels: np.ndarray, segmentation: MassSegmentation) -> MassCandidate:
    """Run the detector around `segmentation`, and return the heatmap's maximum inside it."""
    half_width = _CONTEXT_MM / model.preprocessing.pixel_mm + segmentation.radius
    window = segmentation.center[::-1] + np.array([[-half_width], [half_width]])
    maps = model.detector.predict_maps(pixels, MAP_NAMES, window)
    heatmap = maps["center"][0]
    rows, columns = np.indices(heatmap.shape) * MAP_STRIDE
    distance = np.hypot(columns - segmentation.center[0], rows - segmentation.center[1])
    index = np.where(distance <= max(0.8 * segmentation.radius, 2 * MAP_STRIDE), heatmap, -np.inf).argmax()
    return create_candidate(maps, np.array(np.unravel_index(index, heatmap.shape)), segmentation)
