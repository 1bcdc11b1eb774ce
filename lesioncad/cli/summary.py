"""summary.csv and index.html, which list every case in an output directory."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from lesioncad.atomic_write import create_staging_directory
from lesioncad.cli.output_directory import SUMMARY_FILES, commit_outputs, lock_directory, read_manifest
from lesioncad.errors import InputError
from lesioncad.export.html_rendering import write_page
from lesioncad.export.table import write_rows
from lesioncad.findings.json_file import read_findings
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.findings.stored_fields import get_stored_keys, store_as, to_stored_dict
from lesioncad.imaging.case_discovery import redact_directories, truncate_uids

Status = Literal["done", "done earlier", "failed"]


@dataclass(frozen=True)
class SummaryRow:
    case: str = store_as("case")
    status: Status = store_as("status")
    finding_count: int | None = store_as("findings", None)
    best_score: float | None = store_as("best_score", None)
    largest_short_axis_mm: int | None = store_as("largest_short_axis_mm", None)
    largest_long_axis_mm: int | None = store_as("largest_long_axis_mm", None)
    message: str = store_as("message", "")
    study: str = store_as("study", "")  # of a mammogram: the directory of its study's results
    side: str = store_as("side", "")
    view: str = store_as("view", "")
    models: tuple[tuple[str, str], ...] = ()  # the name and training description of each
    study_summary: Mapping[str, Any] = field(default_factory=dict)  # the entries of study.json


def create_failed_row(case: str, message: str) -> SummaryRow:
    return SummaryRow(case, "failed", message=message)


def read_summary_row(directory: Path, status: Status) -> SummaryRow:
    """Summarize findings.json in `directory`. The row has the status "failed" if that file cannot be read."""
    try:
        findings_file = read_findings(directory / "findings.json")
    except InputError as error:
        return create_failed_row(directory.name, redact_directories(str(error), directory))
    findings, study = findings_file.findings, findings_file.details.get("study", {})
    image = findings_file.details.get("image", {})
    return SummaryRow(
        directory.name,
        status,
        len(findings),
        max((finding.score for finding in findings if finding.in_region), default=None),
        max((round_half_up_mm(finding.short_axis_mm) for finding in findings), default=None),
        max((round_half_up_mm(finding.long_axis_mm) for finding in findings), default=None),
        " ".join(findings_file.details.get("notes", ())),
        (study.get("directory") or directory.name) if study else "",
        image.get("side", ""),
        image.get("view", ""),
        tuple((model["name"], model["trained_on"]) for model in findings_file.details.get("models", ())),
        study,
    )


def needs_summary(output_directory: Path) -> bool:
    """Return whether `output_directory` has a summary to keep current, or holds several cases."""
    has_summary = SUMMARY_FILES[0] in read_manifest(output_directory).get("files", ())
    return has_summary or len(_find_case_directories(output_directory)) > 1


def write_summary(
    output_directory: Path,
    new_rows: Mapping[str, SummaryRow | None],
    overwrite: bool,
    missing_inputs: Collection[str] = (),
) -> None:
    """List this run's `new_rows`, by owner, with the results and failures that other runs left in the directory.

    A failure stays listed until its owner is run again, except for the owners in `missing_inputs`: paths that do not
    exist. An owner whose row is None was found this time, so its earlier failure is dropped.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(output_directory), create_staging_directory(output_directory) as staging_directory:
        stored_failures = read_manifest(output_directory).get("failures", {})
        failures = {owner: failure for owner, failure in stored_failures.items() if owner not in new_rows}
        new_names = {row.case for row in new_rows.values() if row and row.status == "done"}
        for owner, row in new_rows.items():
            if row and row.status == "failed":
                failures[owner] = truncate_uids(row.case), truncate_uids(row.message)
        rows = [create_failed_row(case, message) for case, message in failures.values()]
        for directory in _find_case_directories(output_directory):
            failed_name, _ = failures.get(read_manifest(directory).get("owner"), ("", ""))
            if failed_name != truncate_uids(directory.name):
                rows.append(read_summary_row(directory, "done" if directory.name in new_names else "done earlier"))
        _write_files(staging_directory, rows)
        failures = {owner: failure for owner, failure in failures.items() if owner not in missing_inputs}
        commit_outputs(staging_directory, output_directory, SUMMARY_FILES, overwrite, failures=failures)


def _find_case_directories(output_directory: Path) -> list[Path]:
    return [path for path in output_directory.glob("*/") if "owner" in read_manifest(path)]


def _write_files(directory: Path, rows: list[SummaryRow]) -> None:
    rows = [replace(row, case=truncate_uids(row.case), message=truncate_uids(row.message)) for row in rows]
    rows.sort(key=lambda row: row.case.casefold())
    models = dict.fromkeys(model for row in rows for model in row.models)
    cards = [{"name": name, "training_description": description} for name, description in models]
    columns = list(get_stored_keys(SummaryRow).values())
    write_rows(directory / "summary.csv", columns, (_round_scores(to_stored_dict(row)) for row in rows))
    if studies := _list_studies(rows):
        write_rows(directory / "studies.csv", list(studies[0]), map(_round_scores, studies))
    write_page(directory / "index.html", "cohort.html", name="", cards=cards, rows=rows, studies=studies)


def _round_scores(cells: Mapping[str, Any]) -> dict[str, Any]:
    """Round for CSV only: rounding twice would make a score in index.html differ from its report's."""
    return {column: round(value, 3) if isinstance(value, float) else value for column, value in cells.items()}


def _list_studies(rows: list[SummaryRow]) -> list[dict[str, Any]]:
    """Return the rows of studies.csv, the most suspicious first."""
    studies = [
        {
            "study": name,
            "views": " ".join(study["views"]),
            "score": study["score"],
            "right_score": study["breast_scores"].get("R"),
            "left_score": study["breast_scores"].get("L"),
            "density": study["density"],
            "lesions": study["lesions"],
        }
        for name, study in {row.study: row.study_summary for row in rows if row.study}.items()
    ]
    return sorted(studies, key=lambda study: -(study["score"] or 0))
