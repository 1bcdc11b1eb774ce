"""CSV tables that describe mammograms, as a spreadsheet or a program saves them."""

import csv
from collections import defaultdict
from contextlib import suppress
from math import isfinite
from pathlib import Path
from unicodedata import normalize

from lesioncad.errors import InputError

Row = dict[str, str]

_TRUE_VALUES = ("1", "1.0", "1,0", "true", "yes")
_FALSE_VALUES = ("0", "0.0", "0,0", "false", "no", "")


def read_rows_by_file(path: Path, *required_columns: str) -> dict[str, list[Row]]:
    """Return the rows of a table, grouped by its column `file` or `image`; empty if `path` does not exist.

    The delimiter is a comma, a semicolon or a tab. Column names are lowercased, and every row has the key "file".
    """
    if not path.is_file():
        return {}
    rows = defaultdict(list)
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        dialect: type[csv.Dialect] = csv.excel
        with suppress(csv.Error):  # a header of one column has no delimiter
            dialect = csv.Sniffer().sniff(file.readline(), ",;\t")
        file.seek(0)
        reader = csv.DictReader(file, restval="", skipinitialspace=True, delimiter=dialect.delimiter)
        columns = [name.strip().lower() for name in reader.fieldnames or ()]
        if "file" not in columns:
            columns = ["file" if name == "image" else name for name in columns]
        reader.fieldnames = columns
        if missing := {"file", *required_columns} - set(columns):
            raise InputError(f"{path.name} lacks the columns {sorted(missing)}. Name them in line 1.")
        for cells in reader:
            row = {column: cells[column].strip() for column in columns}
            location = f"Line {reader.line_num} of {path.name}"
            if any(cells.get(None, ())):
                raise InputError(f"{location} has more cells than line 1. Write decimals with a point, as in 0.1.")
            if "\N{REPLACEMENT CHARACTER}" in row["file"]:
                raise InputError(f'{location} has a character that is not UTF-8. Save the table as "CSV UTF-8".')
            if row["file"]:
                row["file"] = row["file"].replace("\\", "/")
                rows[normalize("NFC", row["file"])].append(row)
            elif any(row.values()):
                raise InputError(f"{location} names no file. Name one in every row.")
    return dict(rows)


def parse_float(row: Row, column: str) -> float:
    """Return the finite number in a cell, which may have a decimal comma."""
    value = row.get(column, "")
    with suppress(ValueError):
        if isfinite(number := float(value.replace(",", "."))):
            return number
    raise InputError(f"The {column} of {row['file']} is {value!r}. Write a number such as 0.1.")


def parse_bool(row: Row, column: str) -> bool:
    """Return the truth value in a cell. A blank cell is false."""
    if (value := row[column].lower()) not in (*_TRUE_VALUES, *_FALSE_VALUES):
        raise InputError(f"The {column} of {row['file']} is {row[column]!r}. Write 1 or 0.")
    return value in _TRUE_VALUES


def parse_pixel_size(row: Row) -> float | tuple[float, float] | None:
    """Return (`mm_per_column`, `mm_per_row`), or else `pixel_mm`, or None if the row has neither."""
    if row.get("mm_per_column") or row.get("mm_per_row"):
        return parse_float(row, "mm_per_column"), parse_float(row, "mm_per_row")
    return parse_float(row, "pixel_mm") if row.get("pixel_mm") else None
