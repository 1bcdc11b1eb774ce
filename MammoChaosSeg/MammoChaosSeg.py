"""The Slicer module MammoChaosSeg. Slicer runs this file at every start, so the panel is imported lazily."""

import sys
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# In a checkout the shared package is in the parent directory; in an installed extension it is in this one.
if (Path(__file__).parents[1] / "lesioncad" / "__init__.py").is_file():
    sys.path.append(str(Path(__file__).parents[1]))

from lesioncad.panel import module

__getattr__ = module.make_lazy_getattr("MammoChaosSegLogic")


class MammoChaosSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        module.set_module_metadata(
            parent, "Mammo Chaos Seg", "Detects, segments and measures masses and calcifications."
        )
        parent.acknowledgementText = "After Mammographic images segmentation based on chaotic map clustering algorithm."


class MammoChaosSegWidget(module.ReviewWidget):
    panel_class = "MammoChaosSegLib.mammo_panel:MammoPanel"


class MammoChaosSegTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from lesioncad.panel.self_test import check_mass_click

        check_mass_click()
        self.delayDisplay("Test passed")
