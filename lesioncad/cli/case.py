"""Processing one case: reading its image, analyzing it and writing its result files."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import isnan
from pathlib import Path
from typing import Any

from lesioncad import __version__
from lesioncad.cli.analysis import AnalysisResult, Points, analyze_image
from lesioncad.cli.output_directory import OutputDirectory, compute_digest, compute_file_digest
from lesioncad.cli.preloading import preload_libraries
from lesioncad.cli.scene_libraries import has_scene_extra
from lesioncad.cli.scene_process import has_scene_process, run_scene_writer
from lesioncad.detectors import Detector
from lesioncad.errors import InvalidArgumentError
from lesioncad.export.labels import write_labels
from lesioncad.export.report import write_report
from lesioncad.export.table import write_csv
from lesioncad.findings.json_file import write_findings
from lesioncad.findings.stored_fields import store_as, to_stored_dict
from lesioncad.imaging.case_discovery import InputCase
from lesioncad.imaging.image import Image
from lesioncad.imaging.volume_files import list_data_files
from lesioncad.lazy_function import LazyFunction
from lesioncad.models.card import ModelCard
from lesioncad.progress import ProgressCallback, ignore_progress
from lesioncad.review.state import DetectionRun

SCENE_INSTALL_HINT = 'run pip install ".[scene]" in LesionCAD\'s directory, with Python 3.12 or 3.13.'


@dataclass(frozen=True)
class RunConfig:
    """The options that apply to every case of a run. It is picklable, so that any process can handle a case."""

    detector: Detector
    min_score: float | None = store_as("min_score", None)
    points: Points = store_as("at", ())
    with_dicom: bool = False
    with_scene: bool = True
    with_cluster_map: bool = False  # in the report
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.min_score is not None and isnan(self.min_score):
            raise InvalidArgumentError("--min-score must be a number from 0 to 1, but is NaN.")

    @cached_property
    def cards(self) -> list[ModelCard]:
        """The cards of the models that score the findings."""
        return [self.detector.read_card()] if self.detector.uses_model or self.points else []

    @property
    def writes_scene(self) -> bool:
        return self.with_scene and has_scene_extra()

    def compute_fingerprint(self, source: InputCase) -> str:
        """Return a digest of everything that determines the results of `source`."""
        paths = [*source.files, *list_data_files(source.path)]
        file_stats = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        model_digest = self.detector.model and self.cards and compute_file_digest(Path(self.detector.model))
        options = replace(self, overwrite=False, with_scene=self.writes_scene)
        sidecar_values = self.detector.read_sidecar_values(source)
        return compute_digest(__version__, options, self.cards, model_digest, file_stats, sidecar_values)


@dataclass(frozen=True)
class Case:
    source: InputCase
    output_directory: OutputDirectory

    @property
    def name(self) -> str:
        return self.output_directory.path.name


def read_case_image(config: RunConfig, case: Case) -> Image:
    """Read the image of `case`, while a thread imports what the later steps need."""
    with preload_libraries(config.detector.modality, config.writes_scene and not has_scene_process()):
        image = config.detector.read_image(case.source)
    if config.with_dicom:
        from lesioncad.export.dicom import require_dicom_source  # highdicom is slow to import

        require_dicom_source(image)
    return image


def process_case(config: RunConfig, case: Case, progress: ProgressCallback = ignore_progress) -> Path:
    """Analyze `case` and store its results. Return the directory that holds them."""
    if not config.overwrite:
        case.output_directory.check_results_unmodified()
    fingerprint = config.compute_fingerprint(case.source)
    progress(0, "Reading")
    image = read_case_image(config, case)

    def report_analysis_progress(fraction: float, step: str) -> None:
        progress(0.2 + 0.4 * fraction, step)

    report_analysis_progress(0, "Analysing")
    result = analyze_image(config.detector, image, config.min_score, config.points, report_analysis_progress)
    with case.output_directory.stage_outputs(fingerprint, config.overwrite) as (staging_directory, case_directory):
        write_case_outputs(staging_directory, config, case_directory.name, image, result, progress)
    return case_directory


def write_case_outputs(
    directory: Path, config: RunConfig, name: str, image: Image, result: AnalysisResult, progress: ProgressCallback
) -> None:
    progress(0.6, "Writing the results")
    write_findings(directory / "findings.json", result.findings, **_build_metadata(config, image, result))
    write_csv(directory / "findings.csv", result.findings, name=name, image=image)
    with ThreadPoolExecutor() as pool:
        futures = [
            pool.submit(write_labels, directory / "labels.nrrd", image, result.findings),
            pool.submit(_write_case_report, directory / "report.html", config, name, image, result),
        ]
        if config.writes_scene:
            _write_case_scene(directory / "scene.mrb", config, name, image, result)
        for future in futures:
            future.result()
    if config.with_dicom:
        progress(0.8, "Writing DICOM")
        from lesioncad.export.dicom import write_dicom, write_key_images

        write_dicom(directory, image, result.findings, notes=result.notes, timeline=result.timeline)
        write_key_images(directory, image, result.findings)


def _write_case_report(path: Path, config: RunConfig, name: str, image: Image, result: AnalysisResult) -> None:
    options: dict[str, Any] = {"timeline": result.timeline, "prior_images": result.prior_images}
    if result.cluster_map and config.with_cluster_map:
        options |= {"clustering": result.cluster_map.clustering, "theta": result.cluster_map.theta}
    write_report(path, image, result.findings, name=name, cards=config.cards, notes=result.notes, **options)


def _write_case_scene(path: Path, config: RunConfig, name: str, image: Image, result: AnalysisResult) -> None:
    model_name, cluster_map = ", ".join(card.name for card in config.cards), result.cluster_map
    run = DetectionRun(model_name, search_region=config.detector.search_region, method=config.detector.method)
    write_scene = partial(
        LazyFunction("lesioncad.scene.saving:write_scene"),
        path,
        image,
        result.findings,
        name=name,
        cluster_map=cluster_map.clustering.map_at(cluster_map.theta) if cluster_map else None,
        detection_run=run if result.was_searched else None,
    )
    run_scene_writer(write_scene)


def _build_metadata(config: RunConfig, image: Image, result: AnalysisResult) -> dict[str, Any]:
    """Return the top-level entries of findings.json, with no path, name or UID, which could identify the patient."""
    source = image.source
    acquisition = {"side": source.side, "view": source.view, "pixel_size_origin": source.pixel_size_origin}
    metadata = {
        "image": {
            "shape": image.array.shape,
            "ijk_to_ras": image.ijk_to_ras.tolist(),
            **{key: value for key, value in acquisition.items() if value},
        },
        "models": [
            {"name": card.name, "trained_on": card.training_description, "threshold": card.threshold}
            for card in config.cards
        ],
        "settings": to_stored_dict(config) | to_stored_dict(config.detector),
        "notes": [*source.notes, *result.notes],
        **result.metadata,
    }
    if cluster_map := result.cluster_map:
        metadata["clustering"] = {
            "method": cluster_map.clustering.method,
            "theta": cluster_map.theta,
            "automatic_theta": cluster_map.clustering.theta,
            "note": cluster_map.clustering.theta_note,
        }
    return metadata
