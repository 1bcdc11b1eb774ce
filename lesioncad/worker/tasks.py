"""Typed references to the functions, other than a `Detector`'s methods, that Slicer's process submits to the worker."""

from collections.abc import Callable
from pathlib import Path
from typing import Concatenate

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.atomic_write import StrPath
from lesioncad.findings.finding import Finding
from lesioncad.findings.view_record import ViewRecord
from lesioncad.follow_up.match import Comparison
from lesioncad.imaging.image import Image
from lesioncad.lazy_function import LazyFunction
from lesioncad.mammo.study.examination import Study
from lesioncad.mammo.tile_clustering import TileClustering


class Task:
    VIEWS_AT: Callable[Concatenate[Image, ArrayLike, ...], tuple[np.ndarray, np.ndarray]] = LazyFunction(
        "lesioncad.nodes.point_prompt:score_views_at"
    )
    DESCRIBE_SEARCH: Callable[Concatenate[Image, ...], str] = LazyFunction("lesioncad.nodes.detect:describe_search")
    SEGMENT_LESION: Callable[Concatenate[Image, ArrayLike, ...], Finding | None] = LazyFunction(
        "lesioncad:segment_lesion"
    )
    COMPARE_SCANS: Callable[Concatenate[Image, Image, list[Finding], ...], Comparison] = LazyFunction(
        "lesioncad.follow_up.tracking:compare_scans"
    )
    CLUSTER_TILES: Callable[Concatenate[Image, ...], TileClustering] = LazyFunction("lesioncad:cluster_tiles")
    PLOT_STABILITY: Callable[[TileClustering], tuple[np.ndarray, np.ndarray]] = LazyFunction(
        "lesioncad.export.stability_plots:rasterize_stability_plots"
    )
    REFINE_FINDING: Callable[Concatenate[Image, Finding, ...], Finding] = LazyFunction("lesioncad:refine_finding")
    WRITE_REPORT: Callable[Concatenate[StrPath, Image, list[Finding], ...], None] = LazyFunction(
        "lesioncad.export.report:write_report"
    )
    WRITE_CSV: Callable[Concatenate[StrPath, list[Finding], ...], None] = LazyFunction(
        "lesioncad.export.table:write_csv"
    )
    WRITE_DICOM: Callable[Concatenate[StrPath, Image, list[Finding], ...], list[Path]] = LazyFunction(
        "lesioncad.export.dicom:write_dicom"
    )
    WRITE_KEY_IMAGES: Callable[[StrPath, Image, list[Finding]], list[Path]] = LazyFunction(
        "lesioncad.export.dicom:write_key_images"
    )
    IMPORT_FINDINGS: Callable[[StrPath, Image], list[Finding]] = LazyFunction("lesioncad:import_findings")
    FIND_LANDMARKS: Callable[[Image], ViewRecord] = LazyFunction("lesioncad.mammo.study.landmarks:find_landmarks")
    WRITE_STUDY_REPORT: Callable[Concatenate[StrPath, Study, ...], None] = LazyFunction(
        "lesioncad.export.study_report:write_study_report"
    )
    WRITE_STUDY_CSV: Callable[Concatenate[StrPath, Study, ...], None] = LazyFunction(
        "lesioncad.export.study_report:write_study_csv"
    )
    WRITE_CAD_REPORT: Callable[[StrPath, Study], None] = LazyFunction(
        "lesioncad.export.dicom.cad_report:write_cad_report"
    )
