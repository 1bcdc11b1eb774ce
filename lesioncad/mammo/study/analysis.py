"""The analysis of a mammographic study: detection in each view, then pairing between the views."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from lesioncad.atomic_write import StrPath
from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.findings.view_record import ViewRecord
from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import check_mammogram, find_breast
from lesioncad.mammo.detect import Method, detect_and_assess, detect_breast_lesions
from lesioncad.mammo.study.examination import Study, StudyView
from lesioncad.mammo.study.landmarks import find_landmarks
from lesioncad.mammo.study.pairing import pair_views
from lesioncad.progress import ProgressCallback, ignore_progress


def analyze_study(
    mammograms: Iterable[Image],
    min_score: float | None = None,
    *,
    model: StrPath | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Study:
    """Analyze any views of one examination. A lesion's findings have one `id` and `review.number` in all views.

    Each image's side and projection come from its `source`; a view with an unknown projection is never paired.
    `min_score` and `model` are as in `detect_breast_lesions`.
    """
    images = [mammograms] if isinstance(mammograms, Image) else list(mammograms)
    if not images:
        raise InvalidArgumentError("mammograms is empty. Give one or more views of one examination.")
    for image in images:
        check_mammogram(image)
    if min_score is not None and not 0 <= min_score <= 1:
        raise InvalidArgumentError(f"min_score must be from 0 to 1, but is {min_score}.")
    views: list[StudyView] = []

    def report_progress(fraction: float, step: str) -> None:
        progress((len(views) + fraction) / len(images), step)

    for image in images:
        findings, record = analyze_view(image, min_score, model=model, progress=report_progress)
        views.append(StudyView(image, findings, record))
    return pair_views(views)


def analyze_view(
    mammogram: Image,
    min_score: float | None = None,
    *,
    model: StrPath | None = None,
    method: Method = "learned",
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> tuple[list[Finding], ViewRecord]:
    """Return one view's findings, and its landmarks and assessment. `options` go to `detect_breast_lesions`."""
    breast = find_breast(mammogram)
    if method == "learned":
        findings, assessment = detect_and_assess(mammogram, breast, min_score, model=model, progress=progress)
    else:
        findings = detect_breast_lesions(mammogram, min_score, method=method, progress=progress, **options)
        assessment = None
    record = find_landmarks(mammogram, breast)
    if assessment is not None:
        probabilities = tuple(assessment.density_probabilities.tolist())
        record = replace(record, suspicion=assessment.suspicion, density_probabilities=probabilities)
    return findings, record
