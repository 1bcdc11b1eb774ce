"""Turns the left mouse button's events in the slice views into gestures."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import dist
from typing import Any

import vtk

from lesioncad.findings.measurement import Point
from lesioncad.panel.views import SliceView, get_layout_views

_CLICK_TOLERANCE_PIXELS = 4
_OBSERVER_PRIORITY = 1.0  # Slicer's own observers have 0


@dataclass
class Gesture:
    """The mouse positions from a press to its release."""

    view: SliceView
    is_double_click: bool = False
    has_shift: bool = False
    has_control: bool = False
    pixels: list[tuple[int, int]] = field(default_factory=list)
    path: list[Point] = field(default_factory=list)  # RAS
    is_consumed: bool = False  # if a handler sets it, Slicer does not receive the events

    @property
    def is_click(self) -> bool:
        return all(dist(pixel, self.pixels[0]) <= _CLICK_TOLERANCE_PIXELS for pixel in self.pixels)

    @property
    def has_modifier(self) -> bool:
        return self.has_shift or self.has_control


type GestureHandler = Callable[[Gesture], None]


class MouseObserver:
    def __init__(self, on_pressed: GestureHandler, on_moved: GestureHandler, on_released: GestureHandler) -> None:
        self._handlers = {
            vtk.vtkCommand.LeftButtonPressEvent: on_pressed,
            vtk.vtkCommand.LeftButtonDoubleClickEvent: on_pressed,  # sent in place of the second press
            vtk.vtkCommand.MouseMoveEvent: on_moved,
            vtk.vtkCommand.LeftButtonReleaseEvent: on_released,
        }
        self._tags: dict[tuple[Any, int], int] = {}  # by interactor and event
        self._gesture: Gesture | None = None

    def add_observers(self) -> None:
        """Observe each view of the layout that is not observed yet."""
        for view in get_layout_views():
            interactor = view.widget.sliceView().interactor()
            for event in self._handlers:
                if (interactor, event) not in self._tags:
                    self._tags[interactor, event] = interactor.AddObserver(
                        event,
                        lambda caller, _, view=view, event=event: self._handle_event(view, caller, event),
                        _OBSERVER_PRIORITY,
                    )

    def remove_observers(self) -> None:
        for (interactor, _), tag in self._tags.items():
            interactor.RemoveObserver(tag)
        self._tags, self._gesture = {}, None

    def _handle_event(self, view: SliceView, interactor: Any, event: int) -> None:
        is_double_click = event == vtk.vtkCommand.LeftButtonDoubleClickEvent
        if event == vtk.vtkCommand.LeftButtonPressEvent or is_double_click:
            modifiers = bool(interactor.GetShiftKey()), bool(interactor.GetControlKey())
            self._gesture = Gesture(view, is_double_click, *modifiers)
        gesture = self._gesture
        if gesture is None or gesture.view != view:
            return
        if event == vtk.vtkCommand.LeftButtonReleaseEvent:
            self._gesture = None
        gesture.pixels.append(interactor.GetEventPosition())
        gesture.path.append(view.to_ras(*gesture.pixels[-1]))
        command = interactor.GetCommand(self._tags[interactor, event])
        self._handlers[event](gesture)
        command.SetAbortFlag(gesture.is_consumed)
