"""A read-only table that is as tall as its rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lesioncad.panel import widgets
from lesioncad.panel.widgets import Widget

_MAX_VISIBLE_ROW_COUNT = 12
_SCROLL_BAR_PIXELS = 18


class Cell(NamedTuple):
    text: str
    color: tuple[float, float, float] | None = None  # of the background
    tool_tip: str = ""


class GridTable:
    def __init__(self, table: Widget, on_row_chosen: Callable[[int], None]) -> None:
        self._table = table
        self._on_row_chosen = on_row_chosen
        table.itemSelectionChanged.connect(self._on_selection_changed)

    def set_cells(self, titles: Sequence[str], rows: Sequence[Sequence[Cell]], bold_column_index: int) -> None:
        table = self._table
        table.blockSignals(True)
        table.setColumnCount(len(titles))
        table.setRowCount(len(rows))
        table.setHorizontalHeaderLabels(list(titles))
        for row_index, row in enumerate(rows):
            for column_index, cell in enumerate(row):
                item = widgets.set_table_cell(table, row_index, column_index, *cell)
                font = item.font()
                font.setBold(column_index == bold_column_index)
                item.setFont(font)
        table.blockSignals(False)
        table.resizeColumnsToContents()
        header_pixels = table.rowHeight(0) * max(len(title.splitlines()) for title in titles)
        rows_pixels = table.rowHeight(0) * min(len(rows), _MAX_VISIBLE_ROW_COUNT)
        table.setFixedHeight(header_pixels + rows_pixels + _SCROLL_BAR_PIXELS)

    def select_row(self, index: int | None) -> None:
        if index != self._get_selected_index():
            self._table.blockSignals(True)
            self._table.clearSelection()
            if index is not None:
                self._table.selectRow(index)
            self._table.blockSignals(False)

    def _get_selected_index(self) -> int | None:
        return next((index.row() for index in self._table.selectionModel().selectedRows()), None)

    def _on_selection_changed(self) -> None:
        if (index := self._get_selected_index()) is not None:
            self._on_row_chosen(index)
