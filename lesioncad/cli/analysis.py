"""The command's analysis of one image: detection, or segmentation at the points of --at."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from lesioncad.detectors import ClusterMap, Detector, MammoDetector
from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.findings.stored_fields import to_stored_dict
from lesioncad.findings.view_record import ViewRecord
from lesioncad.follow_up.timeline import Timeline
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import contains_point
from lesioncad.jit_progress import report_jit_compilation
from lesioncad.mammo.breast import find_breast
from lesioncad.progress import ProgressCallback

Points = Sequence[tuple[float, ...]]
"""RAS positions in mm in a CT, or (column, row) pixel indices in a mammogram."""


@dataclass(frozen=True)
class AnalysisResult:
    findings: list[Finding]
    notes: list[str]
    cluster_map: ClusterMap | None
    was_searched: bool = True  # False if only given positions were examined
    metadata: Mapping[str, object] = field(default_factory=dict)  # further top-level entries of findings.json
    timeline: Timeline | None = None  # of a follow-up, up to this scan
    prior_images: Sequence[Image] = ()  # the earlier scans of `timeline`
    view_record: ViewRecord = field(default_factory=ViewRecord)  # of a mammogram


def analyze_image(
    detector: Detector, image: Image, min_score: float | None, points: Points, progress: ProgressCallback
) -> AnalysisResult:
    """Segment the lesions at `points`, or detect those with at least `min_score` if there are no points."""
    with report_jit_compilation(progress) as progress:
        return _run_analysis(detector, image, min_score, points, progress)


def _run_analysis(
    detector: Detector, image: Image, min_score: float | None, points: Points, progress: ProgressCallback
) -> AnalysisResult:
    if points:
        cluster_map = detector.compute_cluster_map(image)
        return AnalysisResult(*_segment_points(detector, image, points), cluster_map, was_searched=False)
    if isinstance(detector, MammoDetector):
        return _analyze_mammogram(detector, image, min_score, progress)
    return AnalysisResult(detector.detect(image, min_score, progress=progress), detector.format_notes(image), None)


def _analyze_mammogram(
    detector: MammoDetector, image: Image, min_score: float | None, progress: ProgressCallback
) -> AnalysisResult:
    analyze_view = partial(detector.analyze_view, image, min_score, progress=progress)
    if detector.uses_model and detector.features == "paper":  # neither step needs the other's result or model
        find_breast(image)  # fills the cache that both read
        with ThreadPoolExecutor(1) as pool:
            clustering = pool.submit(detector.compute_cluster_map, image)
            findings, record = analyze_view()
        cluster_map = clustering.result()
    else:
        cluster_map = detector.compute_cluster_map(image)
        findings, record = analyze_view(clustering=cluster_map.clustering)
    metadata = {"view": to_stored_dict(record)}
    return AnalysisResult(findings, detector.format_notes(image), cluster_map, metadata=metadata, view_record=record)


def _segment_points(detector: Detector, image: Image, points: Points) -> tuple[list[Finding], list[str]]:
    findings: list[Finding] = []
    notes = ["Only the points given with --at were examined."]
    for point in points:
        ras = image.to_ras([*point, 0]) if detector.modality == "MG" else np.array(point)
        point_text = ",".join(f"{value:g}" for value in point)
        if image.find_voxel_index(ras) is None:
            raise InvalidArgumentError(f"--at {point_text} lies outside the image. {_format_extent(image)}")
        if any(contains_point(finding.outline, ras) for finding in findings):
            continue
        if finding := detector.segment_point(image, ras):
            findings.append(finding)
        else:
            notes.append(f"There is no lesion to segment at {point_text}.")
    return findings, notes


def _format_extent(image: Image) -> str:
    if image.is_mammogram:
        _, row_count, column_count = image.array.shape
        return f"Give a column from 0 to {column_count - 1} and a row from 0 to {row_count - 1}."
    ranges = ", ".join(
        f"{axis} {values.min():.0f} to {values.max():.0f}"
        for axis, values in zip("RAS", image.get_corners().T, strict=True)
    )
    return f"It spans {ranges} mm. For a DICOM (LPS) position, negate the first two coordinates."
