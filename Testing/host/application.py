"""The application: Slicer's scene and module logics, and a main window with a module panel beside the views."""

import importlib.util
import os
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import PIL.Image
import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from Testing.host import python_qt, scripted_module
from Testing.host.layout_manager import LayoutManager
from Testing.host.slice_widget import to_qimage

_LOGICS = {
    "Units": slicer.vtkSlicerUnitsLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
}
PANEL_WIDTH = 450
WINDOW_SIZE = (1250, 860)


class Host:
    """LESIONCAD_MODULES names a directory of installed modules to use in place of the checkout's."""

    def __init__(self):
        os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkOSOpenGLRenderWindow")
        self._autosave_directory = tempfile.TemporaryDirectory()  # so that no run finds another's autosave files
        os.environ.setdefault("LESIONCAD_UNSAVED", self._autosave_directory.name)
        sys.modules["qt"] = python_qt.create_qt_module()
        sys.modules["slicer.ScriptedLoadableModule"] = scripted_module
        self.qt_application = QtWidgets.QApplication(["host"])
        self.qt_application.setAttribute(QtCore.Qt.AA_DontUseNativeDialogs)
        self.scene = slicer.vtkMRMLScene()
        self._create_logics()
        self.views = LayoutManager(self.scene, self.application_logic)
        self._populate_slicer_namespace()
        self.modules, self.widgets, self.current = {}, {}, None
        self._create_window()

    def load_module(self, name):
        """Load a module's file as Slicer does: by its path, with its directory on sys.path."""
        if name not in self.modules:
            directory = Path(os.environ.get("LESIONCAD_MODULES") or Path(__file__).parents[2] / name)
            sys.path.insert(0, str(directory))
            spec = importlib.util.spec_from_file_location(name, directory / f"{name}.py")
            self.modules[name] = sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(self.modules[name])
            getattr(self.modules[name], name)(SimpleNamespace())
        return self.modules[name]

    def select_module(self, name):
        """Leave the current module and enter `name`. None selects a module of another extension."""
        if self.current is not None:
            self.current.exit()
            self.current.parent.hide()
        if name and name not in self.widgets:
            parent = QtWidgets.QWidget()
            QtWidgets.QVBoxLayout(parent).setContentsMargins(0, 0, 0, 0)
            self._panels.layout().addWidget(parent)
            self.widgets[name] = getattr(self.load_module(name), f"{name}Widget")(parent)
            self.widgets[name].setup()
        self.current = self.widgets.get(name)
        if self.current is not None:
            self.current.parent.show()
            self.current.enter()
        return self.current

    @contextmanager
    def show_dicom_browser(self):
        """Select the DICOM module, which replaces the layout and afterwards restores the earlier layout's number."""
        self.select_module(None)
        layout = self.views.node
        earlier, browser = layout.GetViewArrangement(), layout.SlicerLayoutDicomBrowserView
        if not layout.IsLayoutDescription(browser):
            layout.AddLayoutDescription(browser, '<layout type="horizontal"><item><dicombrowser/></item></layout>')
        layout.SetViewArrangement(browser)
        yield
        layout.SetViewArrangement(earlier)

    def unload_modules(self):
        self.select_module(None)
        while self.widgets:
            _, widget = self.widgets.popitem()
            widget.cleanup()
            widget.parent.deleteLater()

    def load_volume(self, path, name=None):
        """Load with Slicer's reader, except for raster images, which slicer-core cannot read."""
        name = name or Path(path).name.split(".")[0]
        if Path(path).suffix.lower() in (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pgm"):
            pixels = np.array(PIL.Image.open(path))[None]
            class_name = "vtkMRMLVectorVolumeNode" if pixels.ndim == 4 else "vtkMRMLScalarVolumeNode"
            volume = slicer.util.addVolumeFromArray(pixels, np.diag([-1.0, -1, 1, 1]), name, class_name)
        else:
            single_file = 4
            volume = self.logics["Volumes"].AddArchetypeVolume(str(path), name, single_file)
        return self.show_volume(volume)

    def show_volume(self, volume):
        self.qt_application.processEvents()
        self.application_logic.GetSelectionNode().SetActiveVolumeID(volume.GetID())
        self.application_logic.PropagateVolumeSelection(1)
        return volume

    def close_scene(self):
        self.scene.Clear(False)
        slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(self.scene)
        self.views.node.RemoveAllMaximizedViewNodes()
        self.views.node.SetViewArrangement(self.views.node.SlicerLayoutFourUpView)

    def _create_logics(self):
        self.scene.AddNewNodeByClass("vtkMRMLCrosshairNode").SetCrosshairName("default")
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene)
        self.application_logic = slicer.vtkSlicerApplicationLogic()
        self.application_logic.SetMRMLScene(self.scene)
        self.application_logic.SetSliceLogics(vtk.vtkCollection())
        color_logic = self.application_logic.GetColorLogic()
        color_logic.SetMRMLScene(self.scene)
        color_logic.AddDefaultColorNodes()
        self.application_logic.SetModuleLogic("Colors", color_logic)
        self.logics = {name: logic_class() for name, logic_class in _LOGICS.items()}
        for name, logic in self.logics.items():
            logic.SetMRMLApplicationLogic(self.application_logic)
            logic.SetMRMLScene(self.scene)
            self.application_logic.SetModuleLogic(name, logic)
        # With no scene, since it would then look for Slicer's own terminologies, which slicer-core lacks.
        self.logics["Terminologies"] = slicer.vtkSlicerTerminologiesModuleLogic()

    def _populate_slicer_namespace(self):
        slicer.mrmlScene = self.scene
        slicer.app = SimpleNamespace(
            layoutManager=lambda: self.views,
            applicationLogic=lambda: self.application_logic,
            topLevelWidgets=self.qt_application.topLevelWidgets,
            testingEnabled=lambda: False,
        )
        slicer.modules = SimpleNamespace(terminologies=SimpleNamespace(logic=lambda: self.logics["Terminologies"]))
        slicer.qMRMLUtils = lambda: SimpleNamespace(vtkImageDataToQImage=lambda data, into: into.swap(to_qimage(data)))

    def _create_window(self):
        self._panels = QtWidgets.QWidget()
        QtWidgets.QVBoxLayout(self._panels)
        self.scroller = QtWidgets.QScrollArea()
        self.scroller.setWidgetResizable(True)
        self.scroller.setWidget(self._panels)
        self.scroller.setFixedWidth(PANEL_WIDTH)
        self.dock = QtWidgets.QDockWidget()
        self.dock.setTitleBarWidget(QtWidgets.QWidget())
        self.dock.setWidget(self.scroller)
        self.window = QtWidgets.QMainWindow()
        self.window.setObjectName("qSlicerMainWindow")
        self.window.addDockWidget(QtCore.Qt.LeftDockWidgetArea, self.dock)
        self.window.setCentralWidget(self.views.viewport)
        self.window.resize(*WINDOW_SIZE)
        self.window.show()
        self.window.activateWindow()


@cache
def get_host():
    """Return the process's only host, since it can have only one QApplication."""
    return Host()
