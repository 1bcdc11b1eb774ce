"""Drives the panels with Qt mouse and key events."""

import sys
import time
from contextlib import contextmanager

import numpy as np
import slicer
from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

TIMEOUT_S = 180  # the worker may have to compile first


class UiDriver:
    def __init__(self, host):
        self.host = host
        self.errors = []
        self.dialog_texts = []
        self._answers = []
        # PythonQt and VTK print an exception in a slot or an observer and continue. Here it fails the test.
        self._previous_excepthook, sys.excepthook = sys.excepthook, self._record_error
        self._dialog_timer = QtCore.QTimer()
        self._dialog_timer.timeout.connect(self._answer_dialog)
        self._dialog_timer.start(25)

    def close(self):
        self._dialog_timer.stop()
        sys.excepthook = self._previous_excepthook
        self._raise_errors()

    def open_module(self, module):
        self.panel = self.host.select_module(module).panel
        self.ui, self.module_ui = self.panel.ui, self.panel.module_ui
        self.wait_until_idle()

    def process_events(self, milliseconds=1):
        loop = QtCore.QEventLoop()
        QtCore.QTimer.singleShot(milliseconds, loop.quit)
        loop.exec()
        self._raise_errors()

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < deadline, f"timed out with the status: {self.ui.statusLabel.text}"
            self.process_events(2)

    def wait_until_idle(self):
        """Process events until the panel has no job and no pending update."""
        self.wait_until(lambda: self.panel.is_idle)
        self.process_events(20)  # layout and resize events can request another update
        self.wait_until(lambda: self.panel.is_idle)

    def click_widget(self, widget, position=None, modifier=Qt.NoModifier):
        assert widget.visible and widget.enabled, f"{widget.objectName} is hidden or disabled"
        if position is None and isinstance(widget, QtWidgets.QCheckBox):
            position = QtCore.QPoint(8, widget.height // 2)
        QTest.mouseClick(widget, Qt.LeftButton, modifier, position or widget.rect.center())
        self.process_events()

    def press_key(self, keys, window=None):
        """Send `keys` to an open list or menu, or else to the focus widget of `window`, by default the main one."""
        window = window or self.host.window
        popup = QtWidgets.QApplication.activePopupWidget()
        if popup is None:
            window.activateWindow()
            self.wait_until(lambda: QtWidgets.QApplication.activeWindow() is window)
        QTest.keySequence((popup or window).focusWidget() or popup or window, QtGui.QKeySequence(keys))
        self.process_events()

    def type_into(self, widget, text):
        self.click_widget(widget)
        self.press_key("Ctrl+A")
        QTest.keyClicks(widget, text)
        self.press_key("Return")

    def select_combo_item(self, combo, text):
        self.activate_combo_item(combo, text)
        assert combo.currentText == text

    def activate_combo_item(self, combo, text):
        """Choose `text`, which the panel may then replace by another item."""
        assert combo.findText(text) >= 0, f"{combo.objectName} has no item {text!r}"
        self.click_widget(combo)
        QTest.keyClick(combo.view(), Qt.Key_Home)
        for _ in range(combo.findText(text)):
            QTest.keyClick(combo.view(), Qt.Key_Down)
        QTest.keyClick(combo.view(), Qt.Key_Return)
        self.process_events()

    def move_slider(self, slider, key):
        assert slider.enabled
        slider.setFocus()
        self.press_key(key)

    def select_row(self, index, extend_selection=False, table=None):
        table = table or self.ui.table
        table.scrollToItem(table.item(index, 0))
        center = table.visualItemRect(table.item(index, 0)).center()
        self.click_widget(table.viewport(), center, Qt.ControlModifier if extend_selection else Qt.NoModifier)

    def click_column_title(self, title):
        header = self.ui.table.horizontalHeader()
        index = list(self.read_table()[0]).index(title)
        x = header.sectionViewportPosition(index) + header.sectionSize(index) // 2
        self.click_widget(header.viewport(), QtCore.QPoint(x, header.height // 2))

    def read_table(self, table=None):
        table = table or self.ui.table
        titles = [table.horizontalHeaderItem(column).text() for column in range(table.columnCount)]
        return [{title: table.item(row, n).text() for n, title in enumerate(titles)} for row in range(table.rowCount)]

    def to_view_pixel(self, view, ras):
        widget = self.host.views.sliceWidget(view)
        x, y, *_ = np.linalg.solve(slicer.util.arrayFromVTKMatrix(widget.mrmlSliceNode().GetXYToRAS()), [*ras, 1])
        pixel = QtCore.QPoint(round(x), widget.height - 1 - round(y))
        assert widget.visible and widget.rect.contains(pixel), f"{ras} is outside the view {view}"
        return pixel

    def scroll_to(self, view, ras):
        self.host.views.sliceWidget(view).mrmlSliceNode().JumpSliceByOffsetting(*ras)

    def turn_wheel(self, view, step_count):
        widget = self.host.views.sliceWidget(view)
        position, delta = QtCore.QPointF(widget.rect.center()), QtCore.QPoint(0, 120)
        for _ in range(step_count):
            event = QtGui.QWheelEvent(
                position, position, QtCore.QPoint(), delta, Qt.NoButton, Qt.NoModifier, Qt.NoScrollPhase, False
            )
            self.host.qt_application.sendEvent(widget, event)
            self.process_events()

    def click_at(self, view, ras, modifier=Qt.NoModifier):
        self.drag_mouse(view, ras, modifier=modifier)

    def double_click_at(self, view, ras):
        """Send Qt's sequence: press, release, double-click, release."""
        widget, pixel = self.host.views.sliceWidget(view), self.to_view_pixel(view, ras)
        self.click_at(view, ras)
        position = QtCore.QPointF(pixel)
        for kind, buttons in (
            (QtCore.QEvent.MouseButtonDblClick, Qt.LeftButton),
            (QtCore.QEvent.MouseButtonRelease, Qt.NoButton),
        ):
            event = QtGui.QMouseEvent(kind, position, position, Qt.LeftButton, buttons, Qt.NoModifier)
            self.host.qt_application.sendEvent(widget, event)
        self.process_events()

    def drag_mouse(self, view, *path, modifier=Qt.NoModifier):
        widget, pixels = self.host.views.sliceWidget(view), [self.to_view_pixel(view, ras) for ras in path]
        self._send_mouse_move(widget, pixels[0], Qt.NoButton)
        QTest.mousePress(widget, Qt.LeftButton, modifier, pixels[0])
        for pixel in pixels[1:]:
            self._send_mouse_move(widget, pixel, Qt.LeftButton)
            self.process_events(50)
        QTest.mouseRelease(widget, Qt.LeftButton, modifier, pixels[-1])
        self.process_events()

    def grab_pixels(self, view):
        """Return the view's pixels as RGB."""
        widget = self.host.views.sliceWidget(view)
        widget.render_if_modified()
        image = widget.grab().toImage().convertToFormat(QtGui.QImage.Format_RGBA8888)
        return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].astype(int)

    @contextmanager
    def expect_dialogs(self, *answers):
        """Answer the next dialogs in order: True or False for a question, a path for a file dialog."""
        self._answers = list(answers)
        yield
        assert not self._answers, f"no dialog consumed {self._answers}"

    def _answer_dialog(self):
        dialog = QtWidgets.QApplication.activeModalWidget()
        if dialog is None:
            return
        if not self._answers:
            self.errors.append(AssertionError(f"an unexpected dialog: {dialog.property('text') or dialog.windowTitle}"))
            dialog.done(0)
        elif isinstance(dialog, QtWidgets.QMessageBox):
            self.dialog_texts.append(dialog.text())
            choice = QtWidgets.QMessageBox.Yes if self._answers.pop(0) else QtWidgets.QMessageBox.No
            QTest.mouseClick(dialog.button(choice), Qt.LeftButton)
        else:
            edit = dialog.findChild(QtWidgets.QLineEdit, "fileNameEdit")
            edit.text = str(self._answers.pop(0))
            # Posted, because the dialog may open a nested one, which this timer must also answer.
            self.host.qt_application.postEvent(
                edit, QtGui.QKeyEvent(QtCore.QEvent.KeyPress, Qt.Key_Return, Qt.NoModifier)
            )

    def _send_mouse_move(self, widget, pixel, buttons):
        position = QtCore.QPointF(pixel)
        event = QtGui.QMouseEvent(QtCore.QEvent.MouseMove, position, position, Qt.NoButton, buttons, Qt.NoModifier)
        self.host.qt_application.sendEvent(widget, event)

    def _record_error(self, kind, error, trace):
        self.errors.append(error)
        self._previous_excepthook(kind, error, trace)

    def _raise_errors(self):
        if self.errors:
            errors, self.errors = self.errors, []
            raise errors[0]
