"""The order in which a study's views are displayed, in the panel and in the report."""

from collections import Counter
from collections.abc import Sequence

_FIRST_PROJECTIONS = ("CC", "MLO")

type Cell = tuple[str, int | None]  # a unique name, and the index of the view in it, if any


def arrange_views(views: Sequence[tuple[str, str]]) -> list[tuple[Cell, Cell]]:
    """Pair the right and left breast of each projection: CC, MLO, then the others.

    `views` are (side, projection). A repeated view starts a further pair.
    """
    counts: Counter[tuple[str, str]] = Counter()
    cells: dict[tuple[str, int], dict[str, int]] = {}
    for index, (side, projection) in enumerate(views):
        projection = projection if side and projection else ""
        side = side or min("RL", key=lambda candidate: counts[candidate, ""])
        counts[side, projection] += 1
        cells.setdefault((projection, counts[side, projection]), {})[side] = index

    def get_sort_key(key: tuple[str, int]) -> tuple[bool, bool, tuple[str, int]]:
        return key[0] not in _FIRST_PROJECTIONS, not key[0], key

    def create_cell(side: str, projection: str, repeat: int) -> Cell:
        suffix = str(repeat) if repeat > 1 else ""
        name = f"{side}{projection}{suffix}" if projection else f"MG{2 * repeat - (side == 'R')}"
        return name, cells[projection, repeat].get(side)

    return [(create_cell("R", *key), create_cell("L", *key)) for key in sorted(cells, key=get_sort_key)]
