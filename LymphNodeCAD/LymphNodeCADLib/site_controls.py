"""The selected finding's type, its station or organ, and its target flag."""

from typing import Any

from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.findings.lesion_types import Kind
from lesioncad.findings.stations import STATIONS
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Controller, Row, connect_action
from lesioncad.review import edits
from lesioncad.review.organ_suggestion import ORGANS, suggest_organ

from .follow_up_model import FollowUpModel

_KINDS: tuple[Kind, ...] = ("node", "lesion")  # in the order of the form's items


def format_site(row: Row) -> str:
    """Return the station or organ. A question mark distinguishes a suggestion from the user's entry."""
    finding = row.finding
    suggestion = _get_suggested_organ(row) or (finding.suggested_station if finding.lesion_type.is_nodal else "")
    return _get_entered_site(finding) or (suggestion and f"{suggestion}?")


class SiteControls:
    def __init__(self, controller: Controller, model: FollowUpModel, module_ui: Any) -> None:
        self._controller = controller
        self._model = model
        self._ui = ui = module_ui
        ui.stationCombo.addItems(list(STATIONS))
        ui.organCombo.addItems(["", *ORGANS])
        for qt_signal, action in (
            (ui.kindCombo.activated, lambda: controller.change_kind(_KINDS[ui.kindCombo.currentIndex])),
            (ui.stationCombo.activated, lambda: controller.update_assessment(station=ui.stationCombo.currentText)),
            (ui.organCombo.activated, self._enter_organ),
            (ui.confirmSiteButton.clicked, self._confirm_suggestion),
            (ui.targetCheck.clicked, self._set_target),
        ):
            connect_action(controller, qt_signal, action)

    def update(self, row: Row | None) -> None:
        ui, model, finding = self._ui, self._model, row.finding if row else None
        suggested_organ = _get_suggested_organ(row) if row else ""
        is_nodal = finding is None or finding.lesion_type.is_nodal
        is_inherited = finding is not None and model.timeline.get_lesion(finding) in model.prior_lesions
        ui.kindCombo.currentIndex = int(not is_nodal)
        ui.kindCombo.enabled = ui.organCombo.enabled = not is_inherited
        widgets.select_combo_text(
            ui.stationCombo, finding.review.station or finding.suggested_station if finding else ""
        )
        widgets.select_combo_text(ui.organCombo, finding.review.organ or suggested_organ if finding else "")
        shows_organ = not is_nodal or bool(suggested_organ and not is_inherited)
        ui.stationCombo.visible, ui.organCombo.visible = is_nodal, shows_organ
        if is_nodal and shows_organ:  # the organ is the suggestion, and choosing a station overrules it
            widgets.select_combo_text(ui.stationCombo, "")
        combo = ui.organCombo if shows_organ else ui.stationCombo
        is_suggested = bool(finding and combo.enabled and combo.currentText and not _get_entered_site(finding))
        ui.confirmSiteButton.enabled = is_suggested
        ui.siteTitle.text = "Suggested" if is_suggested else "Organ" if shows_organ else "Station"
        ui.targetCheck.checked = bool(finding and finding.review.is_target)
        ui.targetCheck.enabled = row is not None and row.review.state.follow_up is None

    def _confirm_suggestion(self) -> None:
        if self._ui.organCombo.visible:
            self._enter_organ()
        else:
            self._controller.update_assessment(station=self._ui.stationCombo.currentText)

    def _enter_organ(self) -> None:
        """Enter the shown organ. A node in an organ becomes a non-nodal lesion, in the same undo step."""
        organ = self._ui.organCombo.currentText
        if row := self._get_synchronized_row():
            finding = row.finding
            if finding.lesion_type.is_nodal and organ:
                finding = edits.change_kind(finding, row.review.image.load(), "lesion")
            row.review.apply_state(row.review.state.update_assessment(finding, organ=organ))

    def _set_target(self) -> None:
        """A non-nodal target needs an organ, because RECIST limits the targets of each."""
        if (row := self._get_synchronized_row()) is None:
            return
        finding, is_target, organ = row.finding, self._ui.targetCheck.checked, row.finding.review.organ
        if is_target and not finding.lesion_type.is_nodal and not (organ := self._ui.organCombo.currentText):
            raise InvalidArgumentError("Choose the lesion's organ first: RECIST 1.1 allows two targets per organ.")
        if is_target and finding.lesion_type.is_nodal and (suggested_organ := _get_suggested_organ(row)):
            raise InvalidArgumentError(
                f"This looks like a {suggested_organ.lower()} lesion, whose long axis is summed. Press Confirm if it "
                "is one, or choose its station if it is a node."
            )
        is_too_small = is_target and finding.recist_category != "measurable"
        state = row.review.state.update_assessment(finding, check_size=False, is_target=is_target, organ=organ)
        if not is_too_small or widgets.ask_confirmation(self._ui.targetCheck, _format_size_question(finding)):
            row.review.apply_state(state)

    def _get_synchronized_row(self) -> Row | None:
        if row := self._controller.selected_row:
            row.review.synchronize_scene()
        return self._controller.selected_row


def _get_entered_site(finding: Finding) -> str:
    return finding.review.station if finding.lesion_type.is_nodal else finding.review.organ


def _get_suggested_organ(row: Row) -> str:
    image = row.review.image.get_if_loaded()
    return suggest_organ(image, row.finding) if image and not _get_entered_site(row.finding) else ""


def _format_size_question(finding: Finding) -> str:
    limit = (
        "a short axis of 15 mm" if finding.lesion_type.is_nodal else "a long axis of 10 mm and twice the slice spacing"
    )
    return (
        f"At baseline a target needs {limit}. This one is smaller.\n\n"
        "Was it chosen as a target in an earlier scan, and has it shrunk since?"
    )
