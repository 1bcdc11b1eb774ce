"""The lists that link the selected finding to an earlier lesion, or say why the selected lesion has no finding."""

from typing import Any

from lesioncad.follow_up.record import AbsenceStatus
from lesioncad.follow_up.timeline import Lesion
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.review import links

from .follow_up_model import FollowUpModel

_ABSENCE_LABELS: dict[AbsenceStatus, str] = {
    "resolved": "Resolved (0 mm)",
    "too small": "Too small to measure (5 mm)",
    "merged": "Merged into another (0 mm)",
    "out of view": "Out of view",
    "not found": "Not found",
}


class LinkControls:
    def __init__(self, controller: Controller, model: FollowUpModel, module_ui: Any) -> None:
        self._controller = controller
        self._model = model
        self._ui = module_ui
        self._choices: list[tuple[Lesion, bool]] = []  # with whether it is a part, for the items after the first
        connect_action(controller, module_ui.linkCombo.activated, self._link_finding)
        connect_action(controller, module_ui.absenceCombo.activated, self._set_absence)

    def update(self) -> None:
        ui, model, row = self._ui, self._model, self._controller.selected_row
        lesion = model.selected_lesion if model.selected_lesion in model.prior_lesions else None
        self._choices = [(prior, is_part) for is_part in (False, True) for prior in model.prior_lesions]
        items = [f"A part of {prior.name.lower()}" if is_part else prior.name for prior, is_part in self._choices]
        index = self._choices.index((lesion, bool(row.finding.review.part_of))) + 1 if row and lesion else 0
        widgets.set_combo_items(ui.linkCombo, ["None: it is new", *items], index)
        ui.linkRow.visible = model.prior is not None

        observation = lesion.observations[model.index] if lesion else None
        status_index = ["measured", *_ABSENCE_LABELS].index(observation.status) if observation else 0
        widgets.set_combo_items(ui.absenceCombo, ["Measured", *_ABSENCE_LABELS.values()], status_index)
        ui.absenceTitle.text = f"{lesion.name if lesion else 'The lesion'} in this scan"
        ui.absenceRow.enabled, ui.absenceRow.visible = lesion is not None, model.prior is not None

    def _link_finding(self) -> None:
        index = self._ui.linkCombo.currentIndex
        if (row := self._controller.selected_row) is None:
            return
        state = row.review.synchronize_scene()
        if (finding := state.get_finding(row.finding.review.number)) is None:
            return
        lesion = self._model.selected_lesion if self._model.selected_lesion in self._model.prior_lesions else None
        if index and self._choices[index - 1] != (lesion, bool(finding.review.part_of)):
            prior, is_part = self._choices[index - 1]
            state = links.link_finding(state, finding, prior, as_part=is_part)
        elif not index and lesion:
            state = links.unlink_finding(state, finding)
        row.review.apply_state(state)
        self._controller.select_rows([new for new in self._controller.rows if new.finding.outline is finding.outline])

    def _set_absence(self) -> None:
        review, lesion = self._controller.current_review, self._model.selected_lesion
        if review is None or lesion is None:
            return
        state = review.synchronize_scene()
        if index := self._ui.absenceCombo.currentIndex:
            review.apply_state(links.set_absence(state, lesion, list(_ABSENCE_LABELS)[index - 1]))
        elif (observation := lesion.observations[self._model.index]) and not observation.findings:
            self._controller.show_message(f"Click or draw the lesion, and set its Prior lesion to {lesion.name}.")
