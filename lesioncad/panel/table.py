"""The findings table."""

from collections.abc import Callable, Mapping
from typing import Any

import qt

from lesioncad.findings.finding import Finding
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.findings.warning_text import format_warning
from lesioncad.panel.bindings import Controller, Row
from lesioncad.panel.widgets import Widget, set_table_cell
from lesioncad.scene.style import STATUS_COLORS, UNCERTAIN_COLOR

type Columns = Mapping[str, Callable[[Row], str]]  # each title with the function that formats its cells

_STATUS_LABELS = {"unreviewed": "To do", "accepted": "Accepted", "rejected": "Rejected"}
# A first click on a title puts the highest score, the largest size or the most superior position first.
# The other columns are sorted by their text.
_SORT_KEYS: dict[str, Callable[[Row], Any]] = {
    "#": lambda row: row.finding.review.number,
    "Score": lambda row: -row.finding.score if row.finding.in_region else 1,
    "mm": lambda row: -(row.finding.recist_diameter_mm or row.finding.long_axis_mm),
    "Site": lambda row: -row.finding.ras[2],
}


class FindingsTable:
    def __init__(self, controller: Controller, table: Widget, module_columns: Columns) -> None:
        self._controller = controller
        self._table = table
        self._rows: list[Row] = []
        self._is_updating = False
        self._columns: Columns = {
            "#": lambda row: str(row.finding.review.number),
            "Score": lambda row: _format_score(row.finding),
            "mm": lambda row: _format_size(row.finding),
            **module_columns,
            "Status": lambda row: (
                "Uncertain" if _is_uncertain(row.finding) else _STATUS_LABELS[row.finding.review.status]
            ),
            "Note": lambda row: row.finding.review.note,
        }
        table.setColumnCount(len(self._columns))
        table.setHorizontalHeaderLabels(list(self._columns))
        table.itemSelectionChanged.connect(self._on_selection_changed)
        table.horizontalHeader().sectionClicked.connect(
            lambda index: controller.run_action(self._sort_by_column, index)
        )

    def update(self) -> None:
        self._is_updating = True
        try:
            self._fill_rows(self._controller.rows)
            self._select_rows([index for index, row in enumerate(self._rows) if row.key in self._controller.selection])
        finally:
            self._is_updating = False

    def _sort_by_column(self, column_index: int) -> None:
        """Sort by a column, or reverse the order if the rows are sorted by it already."""
        controller, header = self._controller, self._table.horizontalHeader()
        title = list(self._columns)[column_index]
        sort_key = _SORT_KEYS.get(title, self._columns[title])
        controller.is_sort_reversed = sort_key is controller.sort_key and not controller.is_sort_reversed
        controller.sort_key = sort_key
        header.setSortIndicatorShown(True)
        order = qt.Qt.DescendingOrder if controller.is_sort_reversed else qt.Qt.AscendingOrder
        header.setSortIndicator(column_index, order)

    def _fill_rows(self, rows: list[Row]) -> None:
        self._table.setRowCount(len(rows))
        for row_index, row in enumerate(rows):
            for column_index, (title, format_cell) in enumerate(self._columns.items()):
                text, color = format_cell(row), _get_status_color(row.finding) if title == "Status" else None
                tool_tip = {"Note": text, "Status": format_warning(row.finding)}.get(title, "")
                set_table_cell(self._table, row_index, column_index, text, color, tool_tip)
        for column_index in range(len(self._columns) - 1):
            self._table.resizeColumnToContents(column_index)
        self._rows = rows

    def _select_rows(self, indices: list[int]) -> None:
        if indices != self._get_selected_indices():
            self._table.clearSelection()
            if indices:
                self._table.selectRow(indices[0])
            for index in indices[1:]:
                row_range = qt.QTableWidgetSelectionRange(index, 0, index, len(self._columns) - 1)
                self._table.setRangeSelected(row_range, True)

    def _get_selected_indices(self) -> list[int]:
        return sorted(index.row() for index in self._table.selectionModel().selectedRows())

    def _on_selection_changed(self) -> None:
        if not self._is_updating:
            rows = [self._rows[index] for index in self._get_selected_indices()]
            self._controller.run_action(self._controller.focus_rows, rows)


def _is_uncertain(finding: Finding) -> bool:
    return finding.review.status == "unreviewed" and bool(finding.provenance.match_uncertainty)


def _get_status_color(finding: Finding) -> tuple[float, float, float]:
    return UNCERTAIN_COLOR if _is_uncertain(finding) else STATUS_COLORS[finding.review.status]


def _format_score(finding: Finding) -> str:
    score = finding.provenance.score
    return f"{score:.2f}" if score is not None and finding.provenance.in_region else "\N{EN DASH}"


def _format_size(finding: Finding) -> str:
    long_mm, short_mm = round_half_up_mm(finding.long_axis_mm), round_half_up_mm(finding.short_axis_mm)
    return f"{long_mm} \N{MULTIPLICATION SIGN} {short_mm}"
