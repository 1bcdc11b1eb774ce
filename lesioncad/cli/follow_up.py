"""Tracking a saved review into later CTs, and writing each time point's results."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from lesioncad.cli.analysis import AnalysisResult
from lesioncad.cli.case import SCENE_INSTALL_HINT, Case, RunConfig, write_case_outputs
from lesioncad.cli.cohort import discover_cases, validate_output_directory
from lesioncad.cli.console import console, error_console, show_progress_bar
from lesioncad.cli.output_directory import assign_output_directories, compute_digest, lock_directory
from lesioncad.cli.scene_libraries import has_scene_extra
from lesioncad.detectors import Detector
from lesioncad.errors import InputError, InvalidArgumentError, OutputConflictError
from lesioncad.export.time_points import format_summary, write_time_points
from lesioncad.follow_up.pairing import are_different_patients
from lesioncad.follow_up.tracking import compare_scans
from lesioncad.imaging.case_discovery import reserve_unique_name
from lesioncad.imaging.image import Image
from lesioncad.imaging.image_cache import compute_checksum
from lesioncad.progress import ProgressCallback
from lesioncad.review import links
from lesioncad.review.saved_scan import SavedScan, assess_history
from lesioncad.review.state import DetectionRun, ReviewState

_TABLE_NAME, _SCENE_NAME = "time_points.csv", "follow-up.mrb"


def run_follow_up(
    scene: Path, inputs: Sequence[Path], output_directory: Path, config: RunConfig, *, ignore_patient_id: bool = False
) -> None:
    """Add each CT in `inputs` to the time points of `scene`, and write the results of each and of all."""
    output_directory = validate_output_directory(output_directory)
    _check_conflicts(output_directory, config.overwrite)
    sources, invalid_inputs = discover_cases(inputs, config.detector)
    if invalid_inputs:  # a missing time point could be the nadir
        raise invalid_inputs[0][1]
    if not has_scene_extra():
        raise InputError(f"Reading a scene needs slicer-core: {SCENE_INSTALL_HINT}")
    from lesioncad.scene.follow_up_files import read_history

    history = read_history(scene)
    cases = [Case(*pair) for pair in zip(sources, assign_output_directories(output_directory, sources), strict=True)]
    with show_progress_bar() as progress:
        scans = [(case, _read_scan(case, history, config, progress, ignore_patient_id)) for case in cases]
        if all(ct.study_date for _, ct in scans):
            scans.sort(key=lambda scan: scan[1].study_date or date.min)
        elif len(scans) > 1:
            error_console.print(
                "Not every scan has a study date, so the time points follow the order of the arguments."
            )
        for case, ct in scans:
            history.append(track_into_scan(history, case.name, ct, config.detector, progress))
            _write_time_point(history, case, config, progress)
    write_follow_up(output_directory, history, config)


def track_into_scan(
    history: Sequence[SavedScan], name: str, ct: Image, detector: Detector, progress: ProgressCallback
) -> SavedScan:
    """Return `ct` with the lesions of `history` tracked into it, and with the other nodes that `detector` finds."""
    scan_id, earlier = compute_checksum(ct.array), assess_history(history)
    if any(scan.scan_id == scan_id for scan in history):
        raise InvalidArgumentError(f"{name} is already one of the time points. Give each later scan once.")
    comparisons = {
        index: compare_scans(ct, history[index].image, findings, model=detector.model, progress=progress)
        for index, findings in links.plan_tracking(earlier, ReviewState()).items()
    }
    state = links.apply_tracking(ReviewState(), history[-1].scan_id, earlier, comparisons)
    try:
        run = DetectionRun(detector.read_card().name, method=detector.method)
        state = state.replace_detections(detector.detect(ct, progress=progress), run)
    except InputError as error:  # lesions can be tracked in a scan that Detect does not support
        error_console.print(f"{name} was not searched for new lesions. {error}")
    return SavedScan(name, scan_id, ct, state)


def write_follow_up(output_directory: Path, history: Sequence[SavedScan], config: RunConfig) -> None:
    """Write the table and the scene of all time points, renaming earlier ones, and print a summary."""
    timeline = assess_history(history)
    paths = [output_directory / name for name in (_TABLE_NAME, _SCENE_NAME)[: 1 + config.writes_scene]]
    with lock_directory(output_directory):
        _check_conflicts(output_directory, config.overwrite)
        for path in filter(Path.exists, paths):
            used_stems = {other.stem.casefold() for other in output_directory.glob(f"*{path.suffix}")}
            path.rename(path.with_stem(reserve_unique_name(f"{path.stem}-previous", used_stems)))
        write_time_points(paths[0], timeline)
        if config.writes_scene:
            from lesioncad.scene.follow_up_files import write_history

            write_history(paths[1], history)
    for time_point in timeline.time_points:
        console.print(format_summary(time_point))
    console.print(f"Wrote {' and '.join(map(str, paths))}. A reader must check the matches and confirm each response.")


def _check_conflicts(output_directory: Path, overwrite: bool) -> None:
    for path in (output_directory / _TABLE_NAME, output_directory / _SCENE_NAME):
        if path.exists() and not overwrite:
            raise OutputConflictError(
                f"{path} exists. Give another -o directory, or add --overwrite, which keeps it under another name."
            )


def _read_scan(
    case: Case, history: Sequence[SavedScan], config: RunConfig, progress: ProgressCallback, ignore_patient_id: bool
) -> Image:
    if not config.overwrite:
        case.output_directory.check_results_unmodified()
    progress(0, f"Reading {case.name}")
    ct, prior_date = config.detector.read_image(case.source), history[-1].image.study_date
    if not ignore_patient_id and any(are_different_patients(scan.image.source, ct.source) for scan in history):
        raise InvalidArgumentError(
            f"{case.name} has another patient ID than the baseline. If it is the same patient, add --ignore-patient-id."
        )
    if ct.study_date and prior_date and ct.study_date < prior_date:
        raise InvalidArgumentError(f"{case.name} is older than the scene's last scan. Give only later scans.")
    if config.with_dicom:
        from lesioncad.export.dicom import require_dicom_source  # highdicom is slow to import

        require_dicom_source(ct)
    return ct


def _write_time_point(history: Sequence[SavedScan], case: Case, config: RunConfig, progress: ProgressCallback) -> None:
    """Write the results of the last scan of `history`, without a scene: one scene holds all time points."""
    scan, timeline = history[-1], assess_history(history)
    entries = [
        {
            "id": lesion.id,
            "status": observation.status,
            "diameter_mm": observation.diameter_mm,
            "reason": observation.reason,
        }
        for lesion in timeline.lesions
        if (observation := lesion.observations[-1])
    ]
    was_searched = scan.state.detection_run is not None
    notes = config.detector.format_notes(scan.image) if was_searched else []
    result = AnalysisResult(
        list(scan.state.findings),
        notes,
        None,
        was_searched,
        {"lesions": entries},
        timeline=timeline,
        prior_images=[prior.image for prior in history[:-1]],
    )
    # The fingerprint differs from that of `lesioncad nodes`, which must not take these results for its own.
    fingerprint = compute_digest("follow-up", config.compute_fingerprint(case.source))
    with case.output_directory.stage_outputs(fingerprint, config.overwrite) as (staging_directory, case_directory):
        config = replace(config, with_scene=False)
        write_case_outputs(staging_directory, config, case_directory.name, scan.image, result, progress)
