"""Keyboard shortcuts that are active only while a module is open."""

from collections.abc import Callable

import qt
import slicer

from lesioncad.panel.widgets import Widget


class Shortcuts:
    """Window shortcuts of Slicer's main window, so that an open list, a menu or a dialog receives its own keys.

    Qt also activates them from the main window's floating docks, which covers an undocked panel. Shortcuts that
    belonged to `form` would stop working there as soon as a slice view had the focus.
    """

    def __init__(self, form: Widget) -> None:
        self._form = form
        self._shortcuts: list[Widget] = []

    def add(self, keys: str, action: Callable[[], object], auto_repeat: bool = False) -> None:
        shortcut = qt.QShortcut(slicer.util.mainWindow() or self._form)
        shortcut.setKey(qt.QKeySequence(keys))
        shortcut.setContext(qt.Qt.WindowShortcut)
        shortcut.setAutoRepeat(auto_repeat)
        shortcut.setEnabled(False)
        shortcut.activated.connect(lambda: action() if self._form.visible else None)
        self._shortcuts.append(shortcut)

    def add_button(self, keys: str, button: Widget, auto_repeat: bool = False) -> None:
        """Make `keys` click `button`, which has no effect while it is disabled."""
        self.add(keys, lambda: button.click(), auto_repeat)

    def set_enabled(self, enabled: bool) -> None:
        for shortcut in self._shortcuts:
            shortcut.setEnabled(enabled)

    def delete_all(self) -> None:
        while self._shortcuts:
            self._shortcuts.pop().deleteLater()
