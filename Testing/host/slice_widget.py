"""A slice view, rendered off screen by Slicer's own displayable managers and fed with Qt's mouse events."""

import numpy as np
import slicer
import vtk
from PySide6 import QtCore, QtGui, QtWidgets
from vtk.util import numpy_support

_MANAGERS = ("Crosshair", "ScalarBar", "Markups")
_BUTTONS = {QtCore.Qt.LeftButton: "Left", QtCore.Qt.MiddleButton: "Middle", QtCore.Qt.RightButton: "Right"}


def to_qimage(data):
    width, height, _ = data.GetDimensions()
    pixels = numpy_support.vtk_to_numpy(data.GetPointData().GetScalars()).reshape(height, width, -1)
    layout = QtGui.QImage.Format_RGB888 if pixels.shape[2] == 3 else QtGui.QImage.Format_RGBA8888
    return QtGui.QImage(np.ascontiguousarray(pixels[::-1]), width, height, pixels[0].nbytes, layout).copy()


class SliceWidget(QtWidgets.QWidget):
    rendered = QtCore.Signal()
    # If False, a view is rendered only before a mouse press and for `UiDriver.grab_pixels`, which halves a test's time.
    renders_every_change = True

    def __init__(self, node, application_logic):
        super().__init__()
        self.setMouseTracking(True)
        self.setFocusPolicy(QtCore.Qt.ClickFocus)
        self.setSizePolicy(QtWidgets.QSizePolicy.Ignored, QtWidgets.QSizePolicy.Ignored)
        self._node = node
        self._rendered_image, self._is_modified = QtGui.QImage(), True
        self._logic = slicer.vtkMRMLSliceLogic()
        self._logic.SetMRMLApplicationLogic(application_logic)
        self._logic.SetMRMLScene(node.GetScene())
        self._logic.SetSliceNode(node)
        application_logic.GetSliceLogics().AddItem(self._logic)
        self._create_render_window()
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(application_logic)
        for name in (
            *(f"vtkMRML{manager}DisplayableManager" for manager in _MANAGERS),
            "vtkMRMLSegmentationsDisplayableManager2D",
        ):
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, self._renderer)
        self._managers.SetMRMLDisplayableNode(node)
        self._style = slicer.vtkMRMLSliceViewInteractorStyle()
        self._style.SetSliceLogic(self._logic)
        self._style.SetDisplayableManagers(self._managers)
        self._style.SetInteractor(self._interactor)
        self._managers.AddObserver("UpdateEvent", self._schedule_render)
        self._logic.AddObserver("ModifiedEvent", self._schedule_render)

    def mrmlSliceNode(self):
        return self._node

    def mrmlSliceCompositeNode(self):
        return self._logic.GetSliceCompositeNode()

    def sliceLogic(self):
        return self._logic

    def sliceView(self):
        return self

    def interactor(self):
        return self._interactor

    def fitSliceToBackground(self):
        self._logic.FitSliceToBackground()
        self._logic.SnapSliceOffsetToIJK()

    def resize_node(self):
        self._window.SetSize(self.width, self.height)
        self._interactor.SetSize(self.width, self.height)
        self._logic.ResizeSliceNode(self.width, self.height)
        self._schedule_render()

    def resizeEvent(self, event):
        self.resize_node()

    def render_if_modified(self):
        if not self._is_modified:
            return
        connection = self._logic.GetImageDataConnection()
        self._image.GetMapper().SetInputConnection(connection)
        self._image.SetVisibility(connection is not None)
        self._window.Render()
        grabber = vtk.vtkWindowToImageFilter(input=self._window, should_rerender=False, read_front_buffer=False)
        grabber.Update()
        self._rendered_image, self._is_modified = to_qimage(grabber.GetOutput()), False
        self.rendered.emit()

    def paintEvent(self, event):
        if self.renders_every_change:
            self.render_if_modified()
        painter = QtGui.QPainter(self)
        painter.drawImage(0, 0, self._rendered_image)
        painter.setPen(QtGui.QColor.fromRgbF(*self._node.GetLayoutColor()))
        painter.drawText(6, 16, self._node.GetLayoutLabel() or "")
        painter.end()

    def mousePressEvent(self, event):
        self.render_if_modified()
        self._forward_event(event, f"{_BUTTONS[event.button()]}ButtonPressEvent")

    def mouseDoubleClickEvent(self, event):
        self._forward_event(event, f"{_BUTTONS[event.button()]}ButtonDoubleClickEvent")

    def mouseReleaseEvent(self, event):
        self._forward_event(event, f"{_BUTTONS[event.button()]}ButtonReleaseEvent")

    def mouseMoveEvent(self, event):
        self._forward_event(event, "MouseMoveEvent")

    def wheelEvent(self, event):
        self._forward_event(
            event, "MouseWheelForwardEvent" if event.angleDelta().y() > 0 else "MouseWheelBackwardEvent"
        )

    def _forward_event(self, event, name):
        modifiers = [bool(event.modifiers() & key) for key in (QtCore.Qt.ControlModifier, QtCore.Qt.ShiftModifier)]
        self._interactor.SetEventInformationFlipY(*event.position().toPoint().toTuple(), *modifiers)
        self._interactor.InvokeEvent(name)

    def _schedule_render(self, *_):
        self._is_modified = True
        self.update()

    def _create_render_window(self):
        self._image = vtk.vtkActor2D(mapper=vtk.vtkImageMapper(color_window=255, color_level=127.5))
        self._image.GetProperty().SetDisplayLocationToBackground()
        self._renderer = vtk.vtkRenderer()
        self._renderer.GetActiveCamera().ParallelProjectionOn()
        self._renderer.AddViewProp(self._image)
        self._window = vtk.vtkRenderWindow(off_screen_rendering=True, multi_samples=0)
        self._window.AddRenderer(self._renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)
        self._interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self._interactor.EnableRenderOff()
