"""Masses in a whole mammogram."""

from dataclasses import replace

from lesioncad.atomic_write import StrPath
from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image
from lesioncad.kernels import map_in_threads
from lesioncad.mammo.breast import Breast
from lesioncad.mammo.breast_assessment import BreastAssessment
from lesioncad.mammo.masses.candidates import MAP_NAMES, MassCandidate, find_candidates, suppress_duplicates
from lesioncad.mammo.masses.heatmap import MAP_STRIDE
from lesioncad.mammo.masses.model import Calibration, load_mass_model
from lesioncad.mammo.masses.preprocessing import preprocess_mammogram, resample_to_grid
from lesioncad.mammo.masses.segmentation import MassSegmentation


def detect_masses(
    mammogram: Image, breast: Breast, min_score: float | None = None, *, model: StrPath | None = None
) -> list[Finding]:
    """Return masses by falling score. `min_score=None` is the model's threshold, and 0 gives every candidate."""
    return analyze_masses(mammogram, breast, min_score, model=model)[0]


def analyze_masses(
    mammogram: Image, breast: Breast, min_score: float | None = None, *, model: StrPath | None = None
) -> tuple[list[Finding], BreastAssessment | None]:
    """Return the result of `detect_masses`, and the assessment from the same pass if the model has a density output."""
    loaded = load_mass_model(model)
    min_score = loaded.card.threshold if min_score is None else min_score
    grid = preprocess_mammogram(mammogram, breast, loaded.preprocessing)
    maps = loaded.detector.predict_maps(grid.array[0], (*MAP_NAMES, "density"))
    inside = resample_to_grid(breast.mask, grid, MAP_STRIDE) > 0
    candidates = find_candidates(loaded, grid.array[0], maps, inside, min_score)
    passing = [candidate for candidate in candidates if candidate.compute_score(loaded.calibration) >= min_score]

    def convert(candidate: MassCandidate) -> Finding:
        finding = create_finding(candidate.segmentation, mammogram, breast, grid)
        return apply_scores(finding, candidate, loaded.calibration)

    assessment = BreastAssessment.from_maps(maps, inside) if "density" in maps and inside.any() else None
    return map_in_threads(convert, suppress_duplicates(passing, loaded.calibration)), assessment


def create_finding(segmentation: MassSegmentation, mammogram: Image, breast: Breast, grid: Image) -> Finding:
    """Measure `segmentation`, which lies on the preprocessed `grid`, as a mass without a score."""
    mask = breast.orient_chest_left(segmentation.to_mask(breast.orient_chest_left(mammogram), grid))
    return Finding.from_mask("mass", None, mammogram, mask)


def apply_scores(finding: Finding, candidate: MassCandidate, calibration: Calibration) -> Finding:
    scored = finding.with_provenance(score=candidate.compute_score(calibration))
    return replace(scored, suspicion=candidate.compute_suspicion(calibration))
