"""The time points of a follow-up, with their sums and responses, as CSV and as text."""

from lesioncad.atomic_write import StrPath
from lesioncad.export.table import write_rows
from lesioncad.follow_up.timeline import AssessedScan, Timeline

COLUMNS = (
    *("time_point", "day", "sum_mm", "baseline_sum_mm", "nadir_sum_mm", "percent_from_baseline", "percent_from_nadir"),
    *("computed_response", "confirmed_response", "reasons", "to_confirm"),
)


def write_time_points(path: StrPath, timeline: Timeline) -> None:
    write_rows(path, COLUMNS, build_rows(timeline))


def build_rows(timeline: Timeline) -> list[dict[str, object]]:
    """Return a row of `COLUMNS` for each time point. No row has a scan's name or date."""
    return list(map(_build_row, timeline.time_points))


def format_summary(time_point: AssessedScan) -> str:
    """Return a line with the sum and the response, and an indented line for each item to confirm."""
    response = time_point.response
    parts = ["no sum" if response.sum_mm is None else f"sum {response.sum_mm} mm"]
    if response.category != "baseline":
        if response.percent_from_baseline is not None:
            parts.append(f"{response.percent_from_baseline:+.1f}% from baseline")
        parts.append(time_point.confirmed_response or f"computed {response.category}")
    return "\n  ".join(
        [f"{time_point.label} ({time_point.scan.name}): {', '.join(parts)}", *_get_open_items(time_point)]
    )


def _get_open_items(time_point: AssessedScan) -> tuple[str, ...]:
    return () if time_point.confirmed_response else time_point.open_items


def _build_row(time_point: AssessedScan) -> dict[str, object]:
    response = time_point.response
    return {
        "time_point": time_point.label,
        "day": time_point.day,
        "sum_mm": response.sum_mm,
        "baseline_sum_mm": response.baseline_sum_mm,
        "nadir_sum_mm": response.nadir_sum_mm,
        "percent_from_baseline": response.percent_from_baseline and round(response.percent_from_baseline, 1),
        "percent_from_nadir": response.percent_from_nadir and round(response.percent_from_nadir, 1),
        "computed_response": "" if response.category == "baseline" else response.category,
        "confirmed_response": time_point.confirmed_response,
        "reasons": " ".join(response.reasons),
        "to_confirm": " ".join(_get_open_items(time_point)),
    }
