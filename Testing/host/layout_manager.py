"""Arranges slice widgets as the scene's layout node says. Other kinds of view are left out."""

from xml.etree import ElementTree

import slicer
from PySide6 import QtWidgets

from Testing.host.slice_widget import SliceWidget


class LayoutManager:
    def __init__(self, scene, application_logic):
        self.viewport = QtWidgets.QWidget()
        QtWidgets.QVBoxLayout(self.viewport).setContentsMargins(0, 0, 0, 0)
        self._scene = scene
        self._application_logic = application_logic
        self._widgets = {}
        self._applied_description = None
        self._content = QtWidgets.QWidget()
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(scene)
        self.node = self._logic.GetLayoutNode()
        self.node.SetViewArrangement(self.node.SlicerLayoutFourUpView)
        self.node.AddObserver("ModifiedEvent", self._update_layout, -1)
        scene.AddObserver(scene.EndBatchProcessEvent, self._on_batch_process_ended, -1)
        self._update_layout()

    def sliceViewNames(self):
        return tuple(self._widgets)

    def sliceWidget(self, name):
        return self._widgets.get(name)

    def _on_batch_process_ended(self, *_):
        """Closing or loading a scene resets the slice nodes."""
        self._applied_description = None
        self._update_layout()
        for widget in self._widgets.values():
            widget.resize_node()
            widget.mrmlSliceNode().Modified()

    def _update_layout(self, *_):
        description = self.node.GetCurrentLayoutDescription()
        if self.node.GetNumberOfMaximizedViewNodes():  # overrides every layout
            view = self.node.GetMaximizedViewNode(0)
            description = f'<view class="{view.GetClassName()}" singletontag="{view.GetSingletonTag()}"/>'
            description = f'<layout type="horizontal"><item>{description}</item></layout>'
        if not description or description == self._applied_description or self._scene.IsBatchProcessing():
            return
        self._applied_description = description
        for widget in self._widgets.values():
            widget.mrmlSliceNode().SetMappedInLayout(False)
            widget.setParent(None)
        self._content.setParent(None)
        self._content = self._create_widget(ElementTree.fromstring(description))
        self.viewport.layout().addWidget(self._content)
        self._content.show()

    def _create_widget(self, element):
        if element.tag != "layout":
            return (
                self._get_or_create_slice_widget(element.get("singletontag"))
                if element.get("class") == "vtkMRMLSliceNode"
                else None
            )
        box = QtWidgets.QWidget()
        layout = (QtWidgets.QHBoxLayout if element.get("type") == "horizontal" else QtWidgets.QVBoxLayout)(box)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for child in filter(None, (self._create_widget(item[0]) for item in element)):
            layout.addWidget(child, 1)
            child.show()
        return box

    def _get_or_create_slice_widget(self, name):
        node = self._scene.GetSingletonNode(name, "vtkMRMLSliceNode")
        if name not in self._widgets:
            self._widgets[name] = SliceWidget(node, self._application_logic)
        node.SetMappedInLayout(True)
        return self._widgets[name]
