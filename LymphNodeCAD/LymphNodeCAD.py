"""The Slicer module LymphNodeCAD. Slicer runs this file at every start, so the panel is imported lazily."""

import sys
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# In a checkout the shared package is in the parent directory; in an installed extension it is in this one.
if (Path(__file__).parents[1] / "lesioncad" / "__init__.py").is_file():
    sys.path.append(str(Path(__file__).parents[1]))

from lesioncad.panel import module

__getattr__ = module.make_lazy_getattr("LymphNodeCADLogic")


class LymphNodeCAD(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        module.set_module_metadata(parent, "Lymph Node CAD", "Detects, segments and measures lymph nodes in CT.")
        parent.acknowledgementText = (
            "After Seff et al., 2D View Aggregation for Lymph Node Detection Using a Shallow Hierarchy of Linear "
            "Classifiers."
        )


class LymphNodeCADWidget(module.ReviewWidget):
    panel_class = "LymphNodeCADLib.node_panel:NodePanel"


class LymphNodeCADTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from lesioncad.panel.self_test import check_node_click

        check_node_click()
        self.delayDisplay("Test passed")
