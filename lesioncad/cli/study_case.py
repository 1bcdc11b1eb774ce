"""The cohort's unit of work: one case, or the mammograms of one study, which also get results of their own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from lesioncad.cli.analysis import AnalysisResult, analyze_image
from lesioncad.cli.case import Case, RunConfig, process_case, read_case_image, write_case_outputs
from lesioncad.cli.output_directory import STUDIES_DIRECTORY, OutputDirectory, assign_output_directories, compute_digest
from lesioncad.cli.scene_process import run_scene_writer
from lesioncad.cli.study_grouping import group_into_studies
from lesioncad.errors import InputError
from lesioncad.export.study_report import write_study_csv, write_study_report
from lesioncad.lazy_function import LazyFunction
from lesioncad.mammo.study.examination import Study, StudyView
from lesioncad.mammo.study.pairing import pair_views
from lesioncad.mammo.study.report_text import format_study_text
from lesioncad.progress import ProgressCallback, ignore_progress
from lesioncad.review.state import DetectionRun

_write_study_scene = LazyFunction("lesioncad.scene.study_scene:write_study_scene")

type Outcome = Path | Exception  # the directory of a case's results, or why it has none


@dataclass(frozen=True)
class CaseGroup:
    cases: Sequence[Case]
    study_directory: OutputDirectory | None = None  # for several views

    def compute_fingerprint(self, config: RunConfig) -> str:
        """A view's ids and numbers depend on the other views, so all views have one fingerprint."""
        fingerprints = [config.compute_fingerprint(case.source) for case in self.cases]
        return compute_digest(*fingerprints) if self.study_directory else fingerprints[0]

    def is_done(self, config: RunConfig) -> bool:
        directories = [*(case.output_directory for case in self.cases), *filter(None, [self.study_directory])]
        fingerprint = self.compute_fingerprint(config)
        return not config.overwrite and all(directory.is_current(fingerprint) for directory in directories)


def group_cases(cases: Sequence[Case], config: RunConfig, output_directory: Path) -> list[CaseGroup]:
    if not _is_study_run(config):
        return [CaseGroup([case]) for case in cases]
    cases_by_source = {case.source: case for case in cases}
    studies = group_into_studies(list(cases_by_source))
    sources = [study for study, views in studies if len(views) > 1]
    directories = dict(
        zip(sources, assign_output_directories(output_directory / STUDIES_DIRECTORY, sources), strict=True)
    )
    return [CaseGroup([cases_by_source[view] for view in views], directories.get(study)) for study, views in studies]


def process_group(config: RunConfig, group: CaseGroup, progress: ProgressCallback = ignore_progress) -> list[Outcome]:
    """Analyze `group`, and return an outcome for each case. A view that cannot be analyzed fails alone."""
    if not _is_study_run(config):
        return [process_case(config, group.cases[0], progress)]
    if not config.overwrite:
        (group.study_directory or group.cases[0].output_directory).check_results_unmodified()
    fingerprint = group.compute_fingerprint(config)
    outcomes: dict[Case, Outcome] = {}
    analyzed: list[tuple[Case, StudyView, AnalysisResult]] = []
    for index, case in enumerate(group.cases):
        try:
            view_progress = _scale_progress(progress, index, 2 * len(group.cases))
            analyzed.append((case, *_analyze_case(config, case, view_progress)))
        except InputError as error:
            outcomes[case] = error
    if not analyzed:
        return list(outcomes.values())
    study, directory_name = pair_views([view for _, view, _ in analyzed]), ""
    if group.study_directory:
        progress(0.5, "Writing the study")
        notes = [note for _, _, result in analyzed for note in result.notes]
        notes += [f"{len(outcomes)} of the study's images could not be analysed."] if outcomes else []
        with group.study_directory.stage_outputs(fingerprint, config.overwrite) as (staging_directory, directory):
            _write_study_outputs(staging_directory, config, directory.name, study, notes)
        directory_name = f"{STUDIES_DIRECTORY}/{directory.name}"
    for index, ((case, _, result), view) in enumerate(zip(analyzed, study.views, strict=True)):
        metadata = {**result.metadata, "study": {"directory": directory_name, **summarize_study(study)}}
        result = replace(result, findings=list(view.findings), metadata=metadata)
        try:
            with case.output_directory.stage_outputs(fingerprint, config.overwrite) as (staging_directory, directory):
                view_progress = _scale_progress(progress, len(analyzed) + index, 2 * len(analyzed))
                write_case_outputs(staging_directory, config, directory.name, view.image, result, view_progress)
                if group.study_directory is None:
                    _write_cad_report(staging_directory, config, study)
            outcomes[case] = directory
        except InputError as error:
            outcomes[case] = error
    return [outcomes[case] for case in group.cases]


def summarize_study(study: Study) -> dict[str, Any]:
    """Return the entries of study.json."""
    return {
        "views": [view.name for view in study.views],
        "score": study.score,
        "breast_scores": study.breast_scores,
        "density": study.density,
        "lesions": len(study.lesions),
    }


def _is_study_run(config: RunConfig) -> bool:
    return config.detector.modality == "MG" and not config.points


def _scale_progress(progress: ProgressCallback, index: int, count: int) -> ProgressCallback:
    return lambda fraction, step: progress((index + fraction) / count, step)


def _analyze_case(config: RunConfig, case: Case, progress: ProgressCallback) -> tuple[StudyView, AnalysisResult]:
    progress(0, "Reading")
    image = read_case_image(config, case)
    result = analyze_image(config.detector, image, config.min_score, (), progress)
    return StudyView(image, result.findings, result.view_record), result


def _write_study_outputs(directory: Path, config: RunConfig, name: str, study: Study, notes: list[str]) -> None:
    (directory / "study.json").write_text(json.dumps(summarize_study(study), indent=2) + "\n")
    (directory / "report.txt").write_text(format_study_text(study, notes), encoding="utf-8")
    write_study_csv(directory / "findings.csv", study, name=name)
    write_study_report(directory / "report.html", study, name=name, cards=config.cards, notes=notes)
    _write_cad_report(directory, config, study)
    if config.writes_scene:
        run = DetectionRun(", ".join(card.name for card in config.cards), method=config.detector.method)
        run_scene_writer(partial(_write_study_scene, directory / "scene.mrb", study, name, run))


def _write_cad_report(directory: Path, config: RunConfig, study: Study) -> None:
    if config.with_dicom:
        from lesioncad.export.dicom.cad_report import write_cad_report

        write_cad_report(directory / "cad_sr.dcm", study)
