"""The parts of a scripted module's entry file that both modules share."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

import lesioncad

# Resources is a sibling of the package, both in a checkout and in an installed extension.
_TERMINOLOGY_PATH = Path(lesioncad.__file__).parents[1] / "Resources" / "Terminology" / "LesionCAD.term.json"


def set_module_metadata(module: Any, title: str, purpose: str) -> None:
    module.title = title
    module.categories = ["Quantification"]
    module.dependencies = ["Markups", "Segmentations", "Terminologies"]
    module.contributors = ["The LesionCAD developers"]
    module.helpText = (
        f"{purpose} Press Detect, or select Click and click a lesion. N and P go to the next and previous finding, "
        "A accepts, X rejects, H hides the marks and Ctrl+Z undoes."
    )


def make_lazy_getattr(logic_name: str) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` that imports the class `logic_name` from `lesioncad.scene` on first use."""

    def get_attribute(name: str) -> Any:
        if name != logic_name:
            raise AttributeError(name)
        return resolve_name(f"lesioncad.scene:{name}")

    return get_attribute


class ReviewWidget(ScriptedLoadableModuleWidget):
    panel_class: str  # as "module:class"

    def setup(self) -> None:
        super().setup()
        slicer.modules.terminologies.logic().LoadTerminologyFromFile(str(_TERMINOLOGY_PATH))
        self.panel = resolve_name(self.panel_class)(Path(self.resourcePath(f"UI/{self.moduleName}.ui")))
        self.logic = self.panel.logic
        self.layout.addWidget(self.panel.form)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()
