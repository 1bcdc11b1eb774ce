"""Printing results to the terminal."""

from collections import Counter
from pathlib import Path

from rich import box
from rich.table import Table

from lesioncad.cli.case import SCENE_INSTALL_HINT, RunConfig
from lesioncad.cli.console import console, print_error
from lesioncad.cli.output_directory import RESULT_FILES
from lesioncad.cli.scene_libraries import has_scene_extra
from lesioncad.cli.summary import SummaryRow
from lesioncad.findings.finding import Finding
from lesioncad.findings.json_file import read_findings
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.imaging.image import Image

_NO_FINDINGS_TEXT = "analysed, nothing marked"


def print_case(directory: Path, was_done: bool) -> None:
    findings_file = read_findings(directory / "findings.json")
    console.print(f"{directory.name}: {_format_finding_count(len(findings_file.findings))}", style="bold")
    if findings_file.findings and "image" in findings_file.details:  # absent if a user's program rewrote the file
        grid = Image([[[0]]], findings_file.details["image"]["ijk_to_ras"])
        rows = [_format_cells(finding, grid) for finding in findings_file.findings]
        table = Table("#", *rows[0], box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for number, row in enumerate(rows, 1):
            table.add_row(str(number), *row.values())
        console.print(table, soft_wrap=False)
    for note in findings_file.details.get("notes", ()):
        console.print(note)
    for model in findings_file.details.get("models", ()):
        _print_model(model["name"], model["trained_on"])
    files = ", ".join(name for name in sorted(RESULT_FILES) if (directory / name).exists())
    console.print(f"{'Already up to date in' if was_done else 'Written to'} {directory}: {files}")
    _print_scene_hint()


def print_row(row: SummaryRow) -> None:
    if row.finding_count is None:
        print_error(f"{row.case}: {row.message}")
    else:
        suffix = " (done earlier)" if row.status == "done earlier" else ""
        console.print(f"{row.case}: {_format_finding_count(row.finding_count)}{suffix}. {row.message}".rstrip())


def print_cohort(output_directory: Path, rows: list[SummaryRow], config: RunConfig) -> None:
    console.print()
    for card in config.cards:
        _print_model(card.name, card.training_description)
    counts = ", ".join(f"{count} {status}" for status, count in sorted(Counter(row.status for row in rows).items()))
    console.print(f"{len(rows)} cases: {counts}. See {output_directory / 'index.html'}", style="bold")
    _print_scene_hint()


def _format_finding_count(count: int) -> str:
    return f"{count} marked" if count else _NO_FINDINGS_TEXT


def _print_model(name: str, training_description: str) -> None:
    console.print(f"Model: {name}. {training_description}", style="yellow")


def _print_scene_hint() -> None:
    if not has_scene_extra():
        console.print(f"For scene.mrb too, {SCENE_INSTALL_HINT}", style="dim")


def _format_cells(finding: Finding, grid: Image) -> dict[str, str]:
    """Return a table row by column name. The position has the format of --at."""
    common_cells = {
        "Score": f"{finding.score:.2f}" if finding.in_region else "-",
        "Short": f"{round_half_up_mm(finding.short_axis_mm)} mm",
        "Long": f"{round_half_up_mm(finding.long_axis_mm)} mm",
    }
    if finding.lesion_type.modality == "CT":
        return {
            **common_cells,
            "RECIST": finding.recist_category or "",
            "HU": str(round(finding.measurement.mean_value)),
            "Location": finding.suggested_station or finding.region,
            "R,A,S": ",".join(str(round(mm)) for mm in finding.ras),
        }
    column, row, _ = grid.to_ijk(finding.ras)
    return {
        "Kind": f"{finding.count or ''} {finding.kind}".strip(),
        **common_cells,
        "Column,row": f"{column:.0f},{row:.0f}",
    }
