"""The current scan's computed response with its reasons, and the reader's confirmation."""

from typing import Any, get_args

from lesioncad.follow_up.response import Category
from lesioncad.follow_up.timeline import AssessedScan
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.review import links
from lesioncad.review.report_text import RESPONSE_NAMES

from .follow_up_model import FollowUpModel

_CATEGORIES: tuple[Category, ...] = tuple(category for category in get_args(Category) if category != "baseline")


class ResponseControls:
    def __init__(self, controller: Controller, model: FollowUpModel, module_ui: Any) -> None:
        self._controller = controller
        self._model = model
        self._ui = module_ui
        self._shown_time_point: AssessedScan | None = None
        module_ui.responseCombo.addItems([RESPONSE_NAMES[category] for category in _CATEGORIES])
        connect_action(controller, module_ui.progressionCheck.clicked, self._set_non_target_progression)
        connect_action(controller, module_ui.confirmResponseButton.clicked, self._confirm_response)
        connect_action(controller, module_ui.responseCombo.activated, self._update_button)

    def update(self) -> None:
        ui, time_point = self._ui, self._model.time_point
        ui.responseBox.visible = self._model.prior is not None
        if time_point is None or time_point.scan.record is None or time_point is self._shown_time_point:
            return
        self._shown_time_point = time_point  # until it changes, the list keeps an unconfirmed choice
        ui.progressionCheck.checked = time_point.scan.record.has_non_target_progression
        categories: list[str] = [*_CATEGORIES]
        ui.responseCombo.currentIndex = categories.index(time_point.confirmed_response or time_point.response.category)
        widgets.set_wrapped_text(ui.responseLabel, _format_response(time_point))
        self._update_button()

    def _update_button(self) -> None:
        time_point, button = self._model.time_point, self._ui.confirmResponseButton
        button.enabled = not time_point or time_point.confirmed_response != self._get_chosen_category()
        button.text = "Confirm" if button.enabled else "Confirmed"

    def _get_chosen_category(self) -> Category:
        return _CATEGORIES[self._ui.responseCombo.currentIndex]

    def _set_non_target_progression(self) -> None:
        if review := self._controller.current_review:
            is_checked = self._ui.progressionCheck.checked
            review.apply_state(links.update_record(review.state, has_non_target_progression=is_checked))

    def _confirm_response(self) -> None:
        if (review := self._controller.current_review) and (time_point := self._model.time_point):
            review.apply_state(links.confirm_response(review.state, time_point, self._get_chosen_category()))


def _format_response(time_point: AssessedScan) -> str:
    response, record = time_point.response, time_point.scan.record
    lines = [" ".join([f"Computed: {RESPONSE_NAMES[response.category]}.", *response.reasons])]
    if not time_point.confirmed_response:
        lines += [f"\N{BULLET} {item}" for item in time_point.open_items]
        if record and record.confirmation:
            lines.append(f"\N{BULLET} The review has changed since you confirmed {record.confirmation.category}.")
    return "\n".join(lines)
