"""Helper functions for Qt widgets."""

import html
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer
import vtk
from vtk.util import numpy_support

Widget = Any  # PythonQt has no type stubs


def load_form(path: Path) -> tuple[Widget, Any]:
    """Return a .ui file's top widget, and an object that has each of its widgets as an attribute."""
    form = slicer.util.loadUI(str(path))
    return form, slicer.util.childWidgetVariables(form)


def make_collapsible(button: Widget, body: Widget) -> None:
    """Show `body` only while the arrow button above it is checked."""

    def update_visibility() -> None:
        button.setArrowType(qt.Qt.DownArrow if button.checked else qt.Qt.RightArrow)
        body.visible = button.checked

    button.toggled.connect(update_visibility)
    update_visibility()


def set_wrapped_text(label: Widget, text: str) -> None:
    """Set the text of a word-wrapped label inside nested widgets, whose layouts can keep a stale cached height."""
    label.text = text
    widget = label
    while widget is not None:
        widget.updateGeometry()
        widget = widget.parentWidget()


def select_combo_text(combo: Widget, text: str) -> None:
    """Select the item `text`, adding it if it is missing. This does not emit `activated`."""
    if combo.findText(text) < 0:
        combo.addItem(text)
    combo.currentIndex = combo.findText(text)


def set_combo_items(combo: Widget, items: Sequence[str], index: int) -> None:
    """Show `items` with `index` selected. Unchanged items are kept, so that an open list stays as it is."""
    if [combo.itemText(item_index) for item_index in range(combo.count)] != list(items):
        combo.clear()
        combo.addItems(list(items))
    if combo.currentIndex != index:
        combo.currentIndex = index


def set_table_cell(
    table: Widget,
    row_index: int,
    column_index: int,
    text: str,
    color: tuple[float, float, float] | None = None,
    tool_tip: str = "",
) -> Widget:
    """Show the plain `text` on a translucent `color` (RGB, 0 to 1), and return the cell's item."""
    if table.item(row_index, column_index) is None:
        table.setItem(row_index, column_index, qt.QTableWidgetItem())
    item = table.item(row_index, column_index)
    item.setText(text)
    item.setToolTip(tool_tip and f"<p>{html.escape(tool_tip)}</p>")
    item.setBackground(qt.QBrush(qt.QColor.fromRgbF(*color, 0.35)) if color else qt.QBrush())
    return item


def call_from_event_loop(function: Callable[[], None]) -> None:
    """Call `function` once the current event has been handled."""
    qt.QTimer.singleShot(0, function)


def ask_open_path(parent: Widget, title: str, directory: Path, name_filter: str) -> Path | None:
    chosen = qt.QFileDialog.getOpenFileName(parent, title, str(directory), name_filter)
    return Path(chosen) if chosen else None


def ask_confirmation(parent: Widget, question: str) -> bool:
    return qt.QMessageBox.question(parent, "LesionCAD", question) == qt.QMessageBox.Yes


def create_pixmap(rgba: np.ndarray) -> Widget:
    """Convert `rgba`, a uint8 array of shape (rows, columns, 4) with the top row first."""
    data, image = vtk.vtkImageData(), qt.QImage()
    data.SetDimensions(rgba.shape[1], rgba.shape[0], 1)
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(rgba[::-1].reshape(-1, 4), deep=True))
    slicer.qMRMLUtils().vtkImageDataToQImage(data, image)
    return qt.QPixmap.fromImage(image)
