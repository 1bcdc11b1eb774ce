"""Findings as a CSV table."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence

from lesioncad.atomic_write import StrPath, write_atomically
from lesioncad.findings.finding import Finding
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.findings.review import assign_display_numbers
from lesioncad.findings.warning_text import format_warning
from lesioncad.imaging.image import Image

COLUMNS = (
    *("image", "number", "kind", "status", "origin", "score", "short_axis_mm", "long_axis_mm", "recist_short_axis_mm"),
    *("recist_category", "target", "region", "station", "volume_mm3", "mean_hu", "area_mm2", "calcifications"),
    *("birads", "r_mm", "a_mm", "s_mm", "note", "warning"),
    *("id", "suggested_station", "suspicion", "recist_long_axis_mm", "organ"),
    *("side", "view", "column", "row", "shape", "margin", "distribution", "series_number", "image_number"),
)

# A spreadsheet that splits at semicolons or tabs ignores the quotes around a field, so a cell can start after either.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@])')


def write_csv(path: StrPath, findings: Iterable[Finding], *, name: str = "", image: Image | None = None) -> None:
    """Write a row for each finding, rejected ones included. `name` fills the column `image`. See `build_row`."""
    write_rows(
        path,
        COLUMNS,
        (
            {"image": name, "number": number, **build_row(finding, image)}
            for number, finding in assign_display_numbers(findings)
        ),
    )


def write_rows(path: StrPath, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write `rows` as CSV, with the byte order mark that Excel needs to read UTF-8."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8-sig", errors="replace") as file,
    ):
        csv.writer(file).writerow(columns)
        writer = csv.DictWriter(file, columns, restval=None, quoting=csv.QUOTE_STRINGS)
        writer.writerows({column: _escape_formulas(value) for column, value in row.items()} for row in rows)


def _escape_formulas(value: object) -> object:
    """Put an apostrophe wherever a spreadsheet could read the start of a formula. Empty text becomes None."""
    return (_FORMULA_START.sub(r"\1'", value) or None) if isinstance(value, str) else value


def build_row(finding: Finding, image: Image | None = None) -> dict[str, object]:
    """Return the cells of `finding` by column, except `image` and `number`. Those that locate it need `image`."""
    review, measurement = finding.review, finding.measurement
    common_cells = {
        "id": finding.id,
        "kind": finding.kind,
        "status": review.status,
        "origin": finding.origin,
        "score": round(finding.score, 3) if finding.in_region else None,
        "suspicion": None if finding.suspicion is None else round(finding.suspicion, 3),
        "short_axis_mm": round(finding.short_axis_mm, 2),
        "long_axis_mm": round(finding.long_axis_mm, 2),
        **{column: round(mm, 2) for column, mm in zip(("r_mm", "a_mm", "s_mm"), finding.ras, strict=True)},
        "note": review.note,
        "warning": format_warning(finding),
    }
    type_specific_cells = {
        "recist_short_axis_mm": round_half_up_mm(finding.short_axis_mm),
        "recist_long_axis_mm": round_half_up_mm(finding.long_axis_mm),
        "recist_category": finding.recist_category,
        "target": "yes" if review.is_target else "no",
        "region": finding.region,
        "station": review.station,
        "suggested_station": finding.suggested_station,
        "organ": review.organ,
        "volume_mm3": round(measurement.volume_mm3, 1),
        "area_mm2": round(measurement.volume_mm3, 1),
        "mean_hu": round(measurement.mean_value, 1),
        "calcifications": finding.count,
        "birads": review.birads,
    }
    cells = common_cells | {column: type_specific_cells[column] for column in finding.lesion_type.columns}
    cells |= {name: getattr(review, name) for name in finding.lesion_type.descriptors}
    return cells | (_build_location_cells(finding, image) if image else {})


def _build_location_cells(finding: Finding, image: Image) -> dict[str, object]:
    if image.is_mammogram:
        column, row, _ = image.to_ijk(finding.ras).round().astype(int).tolist()
        return {"side": image.source.side, "view": image.source.view, "column": column, "row": row}
    numbers = image.find_slice_numbers(finding.measurement.long_caliper[0])
    return dict(zip(("series_number", "image_number"), numbers, strict=True)) if numbers else {}
