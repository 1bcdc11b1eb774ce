"""The controls for a lesion's type, descriptors, category and links, and for the breasts' categories and density."""

from functools import partial
from typing import Any

from lesioncad.findings.lesion_types import DESCRIPTOR_VALUES, LESION_TYPES
from lesioncad.findings.view_record import DENSITY_CATEGORIES
from lesioncad.mammo.study.examination import SIDE_NAMES, Study
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Row, connect_action
from lesioncad.panel.shortcuts import Shortcuts
from lesioncad.review.study_controller import StudyController
from lesioncad.scene.image_review import ImageReview

_LESION_TYPES = [lesion_type for lesion_type in LESION_TYPES.values() if lesion_type.modality == "MG"]
_BIRADS_CATEGORIES = ("", "0", "1", "2", "3", "4", "4A", "4B", "4C", "5", "6")
_DENSITIES = ("", *DENSITY_CATEGORIES)


class StudyControls:
    def __init__(self, controller: StudyController[ImageReview], ui: Any, shortcuts: Shortcuts) -> None:
        self._controller = controller
        self._ui = ui
        self._descriptor_combos = {name: getattr(ui, f"{name}Combo") for name in DESCRIPTOR_VALUES}
        self._breast_combos = {"R": ui.rightBiradsCombo, "L": ui.leftBiradsCombo}
        ui.kindCombo.addItems([lesion_type.display_name for lesion_type in _LESION_TYPES])
        ui.densityCombo.addItems(list(_DENSITIES))
        for combo in (ui.biradsCombo, *self._breast_combos.values()):
            combo.addItems(list(_BIRADS_CATEGORIES))
        for name, combo in self._descriptor_combos.items():
            combo.addItems([f"{name.capitalize()}?", *DESCRIPTOR_VALUES[name]])
            connect_action(controller, combo.activated, partial(self._set_descriptor, name))
        for side, combo in self._breast_combos.items():
            connect_action(controller, combo.activated, partial(self._set_breast_birads, side))
        for qt_signal, action in (
            (ui.biradsCombo.activated, lambda: controller.update_assessment(birads=ui.biradsCombo.currentText)),
            (ui.kindCombo.activated, lambda: controller.change_kind(_LESION_TYPES[ui.kindCombo.currentIndex].kind)),
            (ui.densityCombo.activated, lambda: controller.set_density(ui.densityCombo.currentText)),
            (ui.linkButton.clicked, controller.link_findings),
            (ui.unlinkButton.clicked, controller.unlink_finding),
        ):
            connect_action(controller, qt_signal, action)
        shortcuts.add_button("L", ui.linkButton)
        shortcuts.add_button("U", ui.unlinkButton)

    def update(self, row: Row | None) -> None:
        controller, ui, study = self._controller, self._ui, self._controller.study
        finding = row.finding if row else None
        widgets.select_combo_text(ui.biradsCombo, finding.review.birads if finding else "")
        ui.kindCombo.currentIndex = _LESION_TYPES.index(finding.lesion_type) if finding else 0
        descriptors = (finding.lesion_type if finding else _LESION_TYPES[0]).descriptors
        for name, combo in self._descriptor_combos.items():
            combo.visible = name in descriptors
            combo.currentIndex = max(0, combo.findText(getattr(finding.review, name))) if finding else 0
        lesion = finding and controller.get_lesion(finding)
        location = lesion.location.format_text() if lesion and lesion.location else ""
        ui.locationLabel.visible = bool(location)
        widgets.set_wrapped_text(ui.locationLabel, location[:1].upper() + location[1:])
        ui.linkButton.enabled = len(controller.selected_rows) > 1
        ui.unlinkButton.enabled = row is not None and len(controller.get_view_rows([row])) > 1
        for side, combo in self._breast_combos.items():
            combo.enabled = side in study.sides
            widgets.select_combo_text(combo, study.get_birads(side))
        ui.densityCombo.currentIndex = _DENSITIES.index(study.reader_density)
        ui.estimateLabel.text = _format_estimates(study)

    def _set_descriptor(self, name: str) -> None:
        combo = self._descriptor_combos[name]
        fields: dict[str, Any] = {name: combo.currentText if combo.currentIndex else ""}
        self._controller.update_assessment(**fields)

    def _set_breast_birads(self, side: str) -> None:
        self._controller.set_breast_birads(side, self._breast_combos[side].currentText)


def _format_estimates(study: Study) -> str:
    scores = ", ".join(f"{SIDE_NAMES[side]} {score:.2f}" for side, score in study.breast_scores.items())
    return f"Model: density {study.estimated_density}; suspicion {scores}." if scores else ""
