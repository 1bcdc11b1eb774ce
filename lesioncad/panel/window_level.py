"""Window presets and grayscale inversion for the volumes of the case."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.panel.shortcuts import Shortcuts
from lesioncad.scene import volumes
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.volumes import Node

type WindowPresets = Mapping[str, Callable[[ImageReview], tuple[float, float]]]  # each returns the width and the level

_INITIALIZED_ATTRIBUTE = "LesionCAD.windowed"


class WindowControls:
    """The keys 1, 2, ... select `presets` in order. The first preset is the default."""

    def __init__(self, controller: Controller, ui: Any, shortcuts: Shortcuts, presets: WindowPresets) -> None:
        self._controller = controller
        self._combo = ui.windowCombo
        self._presets = list(presets.values())
        self._combo.addItems(list(presets))
        connect_action(controller, self._combo.activated, lambda: self._select_preset(self._combo.currentIndex))
        connect_action(controller, ui.invertButton.clicked, self._toggle_inversion)
        shortcuts.add_button("I", ui.invertButton)
        for index in range(len(presets)):
            shortcuts.add(str(index + 1), partial(controller.run_action, self._select_preset, index))
        controller.case_closed.connect(lambda: self._combo.setCurrentIndex(0))

    def initialize_windows(self, keep_explicit_window: bool) -> None:
        """Apply the default preset to each loaded volume, once in its lifetime: afterwards the window is the user's."""
        for review in self._controller.reviews:
            if review.image.get_if_loaded() and not review.volume.GetAttribute(_INITIALIZED_ATTRIBUTE):
                review.volume.SetAttribute(_INITIALIZED_ATTRIBUTE, "yes")
                if not (keep_explicit_window and _has_explicit_window(review.volume)):
                    self._apply_preset(review, 0)

    def _select_preset(self, index: int) -> None:
        self._combo.currentIndex = index
        for review in self._controller.reviews:
            self._apply_preset(review, index)

    def _apply_preset(self, review: ImageReview, index: int) -> None:
        was_inverted = _is_inverted(review.volume)
        volumes.set_window(review.volume, *self._presets[index](review))
        _set_inverted(review.volume, was_inverted)

    def _toggle_inversion(self) -> None:
        for review in self._controller.reviews:
            _set_inverted(review.volume, not _is_inverted(review.volume))


def get_window(volume: Node) -> tuple[float, float, bool]:
    """Return the width and the level of `volume`, and whether it is inverted."""
    volume.CreateDefaultDisplayNodes()
    return abs(volume.GetDisplayNode().GetWindow()), volume.GetDisplayNode().GetLevel(), _is_inverted(volume)


def copy_window(source: Node, destination: Node) -> None:
    """Display the volume `destination` like `source`, and exempt it from `initialize_windows`."""
    width, level, is_inverted = get_window(source)
    destination.SetAttribute(_INITIALIZED_ATTRIBUTE, "yes")
    volumes.set_window(destination, width, level)
    _set_inverted(destination, is_inverted)


def _has_explicit_window(volume: Node) -> bool:
    """Return whether the DICOM header or the user has set a window that is narrower than the range of the pixels."""
    display, (minimum, maximum) = volume.GetDisplayNode(), volume.GetImageData().GetScalarRange()
    return display is not None and not display.GetAutoWindowLevel() and abs(display.GetWindow()) < maximum - minimum


def _is_inverted(volume: Node) -> bool:
    display = volume.GetDisplayNode()
    return display is not None and bool(display.GetInvertDisplayScalarRange() or display.GetWindow() < 0)


def _set_inverted(volume: Node, inverted: bool) -> None:
    volume.CreateDefaultDisplayNodes()
    display = volume.GetDisplayNode()
    if volume.IsA("vtkMRMLVectorVolumeNode"):  # an RGB image is displayed without the color table that Slicer inverts
        display.AutoWindowLevelOff()
        display.SetWindow(abs(display.GetWindow()) * (-1 if inverted else 1))
    else:
        display.SetInvertDisplayScalarRange(inverted)
