"""NIH's text files: a node's center, or its size, on each line."""

from math import isfinite
from pathlib import Path

import numpy as np

from lesioncad.errors import InputError
from lesioncad.imaging.image import LPS_TO_RAS
from lesioncad.training.nodes.datasets.case import ReferenceNode


def read_points(path: Path) -> list[np.ndarray]:
    """Return RAS positions, converted from the file's LPS millimetres."""
    return [LPS_TO_RAS[:3, :3] @ row for row in _read_rows(path, (3,), "three coordinates")]


def read_node_points(points_file: Path, sizes_file: Path | None) -> list[ReferenceNode]:
    points = read_points(points_file)
    if not points:
        raise InputError(f"{points_file.name} is empty, but every NIH scan has a node. Download the annotations again.")
    if sizes_file is None:
        return [ReferenceNode(point) for point in points]
    sizes = [row[0] for row in _read_rows(sizes_file, (1, 2), "a short axis and perhaps a long one")]
    if len(sizes) != len(points):
        raise InputError(
            f"{sizes_file.name} has {len(sizes)} sizes for the {len(points)} marks of {points_file.name}. "
            "Download the annotations again."
        )
    # A size of 0 stands for one that was not measured.
    return [ReferenceNode(point, None, size if size > 0 else None) for point, size in zip(points, sizes, strict=True)]


def _read_rows(path: Path, widths: tuple[int, ...], expected: str) -> list[list[float]]:
    rows = []
    for line_number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        try:
            row = [float(word) for word in line.split()]
        except ValueError:
            row = [np.nan]
        if row and (len(row) not in widths or not all(map(isfinite, row))):
            raise InputError(
                f"Line {line_number} of {path.name} is {line[:60]!r}. It should be {expected} in millimetres, with "
                "decimal points and spaces between them, in UTF-8. Correct it, or download the annotations again."
            )
        rows += [row] if row else []
    return rows
