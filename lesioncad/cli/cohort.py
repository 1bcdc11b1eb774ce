"""Processing all inputs of a run: one case, or a cohort that can resume and continues after a case fails."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import typer

from lesioncad.cli import console_output, summary
from lesioncad.cli.case import Case, RunConfig
from lesioncad.cli.console import error_console, format_error, print_error, show_progress_bar
from lesioncad.cli.output_directory import (
    SUMMARY_FILES,
    assign_output_directories,
    check_files_unmodified,
    compute_digest,
    lock_directory,
)
from lesioncad.cli.study_case import CaseGroup, Outcome, group_cases, process_group
from lesioncad.detectors import Detector
from lesioncad.errors import InputError, InvalidArgumentError, OutputConflictError
from lesioncad.imaging.case_discovery import InputCase, redact_directories
from lesioncad.imaging.reader_utils import list_files
from lesioncad.jobs import run_jobs


def run_cohort(
    inputs: Sequence[Path],
    output_directory: Path,
    config: RunConfig,
    worker_count: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Process the cases in `inputs`. Exit with status 1 unless every case has its results."""
    _ = config.cards  # an invalid model file ends the run before any case is read
    output_directory = validate_output_directory(output_directory)
    sources, invalid_inputs = discover_cases(inputs, config.detector)
    if config.points and len(sources) > 1:
        raise InvalidArgumentError(
            f"--at is a point in one image, and the input holds {len(sources)}. Name one of them."
        )
    cases = [Case(*pair) for pair in zip(sources, assign_output_directories(output_directory, sources), strict=True)]
    if len(cases) + len(invalid_inputs) > 1:
        _run_multiple_cases(cases, invalid_inputs, output_directory, config, worker_count, scheduler)
    elif invalid_inputs:
        raise invalid_inputs[0][1]
    else:
        _run_single_case(cases[0], config, scheduler)


def validate_output_directory(output_directory: Path) -> Path:
    """Return the absolute path of `output_directory`, which need not exist."""
    output_directory = output_directory.absolute()
    if any(path.exists() and not path.is_dir() for path in (output_directory, *output_directory.parents)):
        raise InvalidArgumentError(f"-o must be a directory, but {output_directory} or one of its parents is a file.")
    return output_directory


def discover_cases(inputs: Sequence[Path], detector: Detector) -> tuple[list[InputCase], list[tuple[Path, InputError]]]:
    """Return each case once, even if `inputs` lists every slice of a series, and each invalid input with its error."""
    sources: list[InputCase] = []
    invalid_inputs = []
    visited_files: set[Path] = set()
    for path in dict.fromkeys(map(_make_absolute, inputs)):
        try:
            path_sources = [] if path in visited_files else detector.find_cases(path)
        except InputError as error:
            invalid_inputs.append((path, error))
            continue
        invalid_inputs += _find_unreadable_directories(path) if path.is_dir() else []
        sources += [source for source in path_sources if not visited_files.issuperset(source.files)]
        visited_files.update(*(source.files for source in path_sources))
    return sources, invalid_inputs


def _find_unreadable_directories(root: Path) -> list[tuple[Path, InputError]]:
    """Return an error for each unreadable directory under `root`, because it may hold cases."""
    os_errors: list[OSError] = []
    list_files(root, os_errors.append)
    return [
        (
            Path(error.filename),
            InputError(f"{error.filename} cannot be opened: {error.strerror}. Check its permissions."),
        )
        for error in os_errors
    ]


def _make_absolute(path: Path) -> Path:
    """Resolve the parent of `path`. A symbolic link keeps its own name, which is the case's name."""
    return path.resolve() if path.name == ".." else path.parent.resolve() / path.name


def _run_single_case(case: Case, config: RunConfig, scheduler: str | None) -> None:
    was_done = CaseGroup([case]).is_done(config)
    outcome: Outcome = case.output_directory.path
    if not was_done:
        with show_progress_bar(reports_compilation=False) as progress:
            job = partial(process_group, config) if scheduler else partial(process_group, config, progress=progress)
            ((_, outcomes),) = run_jobs(job, [CaseGroup([case])], scheduler=scheduler)
        outcome = outcomes if isinstance(outcomes, Exception) else outcomes[0]
    if isinstance(outcome, Exception):
        print_error(format_error(outcome))
        raise typer.Exit(1)
    console_output.print_case(outcome, was_done)
    if summary.needs_summary(outcome.parent):
        row = summary.read_summary_row(outcome, "done earlier" if was_done else "done")
        try:
            summary.write_summary(
                outcome.parent, _include_discovered_paths([case], {case.output_directory.owner: row}), config.overwrite
            )
        except OutputConflictError as error:
            error_console.print(f"The summary was not updated. {error}")


def _run_multiple_cases(
    cases: list[Case],
    invalid_inputs: list[tuple[Path, InputError]],
    output_directory: Path,
    config: RunConfig,
    worker_count: int | None,
    scheduler: str | None,
) -> None:
    if not config.overwrite and output_directory.is_dir():
        with lock_directory(output_directory):
            check_files_unmodified(output_directory, SUMMARY_FILES)
    rows = {}
    for path, error in invalid_inputs:
        rows[compute_digest(str(path))] = summary.create_failed_row(path.name, redact_directories(str(error), path))
        print_error(str(error))
    with show_progress_bar(reports_compilation=False) as progress:
        progress(0, f"0 of {len(cases)} cases")
        groups = group_cases(cases, config, output_directory)
        for finished_count, (case, row) in enumerate(_process_groups(groups, config, worker_count, scheduler), 1):
            rows[case.output_directory.owner] = row
            console_output.print_row(row)
            progress(finished_count / len(cases), f"{finished_count} of {len(cases)} cases")
    missing_inputs = [compute_digest(str(path)) for path, _ in invalid_inputs if not path.exists()]
    summary.write_summary(output_directory, _include_discovered_paths(cases, rows), config.overwrite, missing_inputs)
    console_output.print_cohort(output_directory, list(rows.values()), config)
    if any(row.status == "failed" for row in rows.values()):
        raise typer.Exit(1)


def _include_discovered_paths(
    cases: list[Case], rows: dict[str, summary.SummaryRow]
) -> dict[str, summary.SummaryRow | None]:
    """Add None to `rows` for each path in which cases were found, which clears a stored failure to find any."""
    paths = {path for case in cases for path in (case.source.path, *case.source.path.parents)}
    return {**dict.fromkeys(compute_digest(str(path)) for path in paths), **rows}


def _process_groups(
    groups: list[CaseGroup], config: RunConfig, worker_count: int | None, scheduler: str | None
) -> Iterator[tuple[Case, summary.SummaryRow]]:
    pending_groups = []
    for group in groups:
        if group.is_done(config):
            for case in group.cases:
                yield case, summary.read_summary_row(case.output_directory.path, "done earlier")
        else:
            pending_groups.append(group)
    job = partial(process_group, config)
    for group, result in run_jobs(job, pending_groups, workers=worker_count, scheduler=scheduler):
        outcomes: list[Outcome] = [result] * len(group.cases) if isinstance(result, Exception) else result
        for case, outcome in zip(group.cases, outcomes, strict=True):
            if isinstance(outcome, Exception):
                message = redact_directories(format_error(outcome), case.source.path, case.output_directory.path)
                yield case, summary.create_failed_row(case.name, message)
            else:
                yield case, summary.read_summary_row(outcome, "done")
