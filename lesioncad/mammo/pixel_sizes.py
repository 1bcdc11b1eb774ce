"""Pixel sizes from an images.csv beside or above the images."""

from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

from lesioncad.errors import AmbiguousInputError
from lesioncad.mammo.csv_tables import Row, parse_pixel_size, read_rows_by_file

_MAX_PARENT_COUNT = 4
_SIZE_COLUMNS = (b"pixel_mm", b"mm_per_column", b"mm_per_row")


def find_listed_pixel_size(image_path: Path) -> float | tuple[float, float] | None:
    """Return the pixel size in mm that the nearest images.csv lists for `image_path`, or None if none does.

    A row names its image relative to the table's directory, or to that directory's `images/`.
    """
    path = image_path.absolute()
    for directory in path.parents[:_MAX_PARENT_COUNT]:
        if not (table_path := directory / "images.csv").is_file():
            continue
        rows = _read_size_rows(table_path, table_path.stat().st_mtime_ns)
        name = normalize("NFC", path.relative_to(directory).as_posix())
        matches = rows.get(name) or rows.get(f"./{name}") or rows.get(name.removeprefix("images/"), [])
        sizes = {size for row in matches if (size := parse_pixel_size(row)) is not None}
        if len(sizes) > 1:
            raise AmbiguousInputError(f"images.csv gives several pixel sizes for {path.name}. Keep one of those rows.")
        if sizes:
            return sizes.pop()
    return None


@lru_cache(maxsize=8)
def _read_size_rows(table_path: Path, modified_ns: int) -> dict[str, list[Row]]:
    """Return no rows for a table without a size column, which is some other program's."""
    with table_path.open("rb") as file:
        header = file.readline().lower()
    return read_rows_by_file(table_path) if any(column in header for column in _SIZE_COLUMNS) else {}
