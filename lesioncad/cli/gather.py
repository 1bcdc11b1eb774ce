"""`lesioncad gather`: tables of the findings, CT time points and mammographic views in reviewed scenes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import typer

from lesioncad.cli.case import SCENE_INSTALL_HINT
from lesioncad.cli.cohort import validate_output_directory
from lesioncad.cli.console import format_error, print_error, show_progress_bar
from lesioncad.cli.output_directory import is_unmodified_output
from lesioncad.cli.scene_libraries import has_scene_extra, import_scene_libraries
from lesioncad.errors import InputError, InvalidArgumentError, OutputConflictError
from lesioncad.export import table, time_points
from lesioncad.imaging.case_discovery import truncate_uids
from lesioncad.imaging.reader_utils import require_existing_path
from lesioncad.jobs import run_jobs
from lesioncad.review.saved_progress import read_undecided_count

_COLUMNS_BY_FILE = {
    "findings.csv": ("scene", "time_point", "day", *table.COLUMNS, "lesion_id"),
    "time_points.csv": ("scene", "image", *time_points.COLUMNS, "unreviewed_findings"),
    "views.csv": ("scene", "image", "side", "view", "breast_birads", "density", "findings", "unreviewed_findings"),
}


class SceneRows(NamedTuple):
    findings: list[dict[str, object]]
    time_points: list[dict[str, object]]
    views: list[dict[str, object]]


def run_gather(inputs: Sequence[Path], output_directory: Path, overwrite: bool, worker_count: int | None) -> None:
    """Write the tables of the scenes in `inputs`. Exit with status 1 if a scene cannot be read."""
    if not has_scene_extra():
        raise InputError(f"Reading scenes needs slicer-core: {SCENE_INSTALL_HINT}")
    output_directory = validate_output_directory(output_directory)
    for name in _COLUMNS_BY_FILE:
        if (output_directory / name).exists() and not overwrite:
            raise OutputConflictError(f"{output_directory / name} exists. Give another -o directory or --overwrite.")
    names = find_scenes(inputs)
    candidates = [path for path in names if not is_unmodified_output(path)]
    outcomes = {}
    with show_progress_bar(reports_compilation=False) as progress:
        for path, outcome in run_jobs(read_scene_rows, candidates, workers=worker_count):
            outcomes[path] = outcome
            progress(len(outcomes) / len(candidates), f"{len(outcomes)} of {len(candidates)} scenes")
    errors = {path: outcome for path, outcome in outcomes.items() if isinstance(outcome, Exception)}
    for path, error in errors.items():
        print_error(f"{names[path]}: {format_error(error)}")
    rows_by_name = {names[path]: rows for path in candidates if isinstance(rows := outcomes[path], SceneRows)}
    output_directory.mkdir(parents=True, exist_ok=True)
    for index, (file_name, columns) in enumerate(_COLUMNS_BY_FILE.items()):
        all_rows = ({"scene": name, **row} for name, rows in rows_by_name.items() for row in rows[index])
        table.write_rows(output_directory / file_name, columns, all_rows)
    typer.echo(
        f"Scenes gathered: {len(rows_by_name)}; not reviewed: {len(names) - len(rows_by_name) - len(errors)}; "
        f"unreadable: {len(errors)}.\nWritten to {output_directory}: {', '.join(_COLUMNS_BY_FILE)}"
    )
    if errors:
        raise typer.Exit(1)


def find_scenes(inputs: Sequence[Path]) -> dict[Path, str]:
    """Return each .mrb file in `inputs` once, with a unique name: its path under the input, without the extension."""
    names: dict[Path, str] = {}
    name_counts: Counter[str] = Counter()
    for root in (require_existing_path(path).resolve() for path in inputs):
        for path in sorted(root.rglob("*.[mM][rR][bB]")) if root.is_dir() else [root]:
            relative = path.relative_to(root if root.is_dir() else root.parent).with_suffix("")
            if path.resolve() not in names and not any(part.startswith(".") for part in relative.parts):
                name = path.parent.name if str(relative) == "scene" else relative.as_posix().removesuffix("/scene")
                name = truncate_uids(name)
                name_counts[name] += 1
                names[path.resolve()] = f"{name} #{name_counts[name]}" if name_counts[name] > 1 else name
    if not names:
        raise InvalidArgumentError("The input holds no .mrb file. Choose saved scenes, or a directory with them.")
    return names


def read_scene_rows(path: Path) -> SceneRows | None:
    """Return the rows of the scene at `path`, or None if no reader has saved it or made any entry in it."""
    import_scene_libraries()
    from lesioncad.scene import exports, follow_ups, saving

    rows = SceneRows([], [], [])
    with saving.open_reviews(path) as reviews:
        has_edits = any(review.state.has_reader_entries for review in reviews)
        if not has_edits and read_undecided_count(path) is None:
            return None
        for review in reviews:
            image, findings = review.image.load(), review.state.findings
            cells: dict[str, object] = {"image": exports.get_export_name(review)}
            status_counts = Counter(finding.review.status for finding in findings)
            summary = cells | {"unreviewed_findings": status_counts["unreviewed"]}
            if image.is_mammogram:
                record = review.state.view_record
                summary |= {"side": image.source.side, "view": image.source.view}
                summary |= {"breast_birads": record.birads, "density": record.density}
                rows.views.append(summary | {"findings": len(findings) - status_counts["rejected"]})
            else:
                try:
                    timeline = follow_ups.create_timeline(follow_ups.get_history(reviews, review))
                    summary |= time_points.build_rows(timeline)[-1]
                except follow_ups.MissingPriorError:
                    summary["reasons"] = "An earlier scan is not in the scene, so no response is computed."
                rows.time_points.append(summary)
                cells |= {column: summary.get(column) for column in ("time_point", "day")}
            rows.findings.extend(
                {**cells, "number": finding.review.number, "lesion_id": finding.lesion_id}
                | table.build_row(finding, image)
                for finding in findings
            )
    return rows
