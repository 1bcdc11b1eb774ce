"""The work list: the cases of a cohort, of which the next one opens with one key after the current one is saved."""

from functools import partial
from pathlib import Path

import qt

from lesioncad.errors import InputError, InvalidArgumentError
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.panel.file_actions import FileActions
from lesioncad.panel.job_runner import PROGRESS_DELAY_S, Job, JobRunner
from lesioncad.panel.shortcuts import Shortcuts
from lesioncad.review.work_list import SORT_KEYS, WorkItem, find_next_item, read_work_list, sort_items
from lesioncad.scene import review_nodes
from lesioncad.scene.case_files import CaseFile
from lesioncad.scene.coroutines import ProgressCoroutine, submit_to_thread, wait_for_future
from lesioncad.scene.logic import ReviewLogic

_CURRENT_COLOR = (60, 140, 230, 70)


class WorkList:
    def __init__(
        self, controller: Controller, logic: ReviewLogic, runner: JobRunner, files: FileActions, shortcuts: Shortcuts
    ) -> None:
        self.form, self.ui = widgets.load_form(Path(__file__).with_name("work_list.ui"))
        self._controller = controller
        self._logic = logic
        self._runner = runner
        self._files = files
        self._items: list[WorkItem] = []
        self._sort_order = "Case", False  # a column title, and whether its order is reversed
        self._case: CaseFile | None = None
        self._shown_rows: list[tuple[WorkItem, bool]] = []  # each with whether it is the open case

        table = self.ui.workTable
        table.setColumnCount(len(SORT_KEYS))
        table.setHorizontalHeaderLabels(list(SORT_KEYS))
        table.horizontalHeader().sectionClicked.connect(lambda column: controller.run_action(self._sort_items, column))
        table.cellDoubleClicked.connect(lambda row, _: controller.run_action(self._open_item, self._items[row]))
        connect_action(controller, self.ui.openCohortButton.clicked, self._open_cohort)
        connect_action(controller, self.ui.nextCaseButton.clicked, self._open_next_item)
        shortcuts.add_button("G", self.ui.nextCaseButton)
        widgets.make_collapsible(self.ui.workListToggle, table)
        files.scene_saved.connect(self._on_scene_saved)

    def update(self) -> None:
        ui, done_count = self.ui, sum(item.is_done for item in self._items)
        ui.workListToggle.enabled = ui.nextCaseButton.enabled = bool(self._items)
        ui.workListToggle.text = f"Work list: {done_count} of {len(self._items)} done" if self._items else "Work list"
        rows = [(item, item.scene == self._get_open_path()) for item in self._items]
        if rows != self._shown_rows:
            self._fill_table(rows)

    def _fill_table(self, rows: list[tuple[WorkItem, bool]]) -> None:
        table = self.ui.workTable
        table.setRowCount(len(rows))
        for row_index, (item, is_open) in enumerate(rows):
            if self._shown_rows[row_index : row_index + 1] == [(item, is_open)]:
                continue
            score = "\N{EN DASH}" if item.score is None else f"{item.score:.2f}"
            size = f"{item.largest_mm} mm" if item.finding_count else ""
            for column_index, text in enumerate([item.name, score, str(item.finding_count), size, item.status]):
                cell = qt.QTableWidgetItem()
                cell.setText(text)
                if is_open:
                    cell.setBackground(qt.QBrush(qt.QColor(*_CURRENT_COLOR)))
                table.setItem(row_index, column_index, cell)
            if is_open:
                table.scrollToItem(table.item(row_index, 0))
        if len(rows) != len(self._shown_rows):
            table.resizeColumnsToContents()
        self._shown_rows = rows

    def _get_open_path(self) -> Path | None:
        return self._case.path if self._case and self._case.is_open else None

    def _sort_items(self, column: int) -> None:
        title = list(SORT_KEYS)[column]
        self._sort_order = title, self._sort_order == (title, False)
        self._items = sort_items(self._items, *self._sort_order)

    def _open_cohort(self) -> None:
        if chosen := qt.QFileDialog.getExistingDirectory(self.form, "The output directory of a cohort"):
            self._start_job(self._read_cohort_async(Path(chosen)))

    def _read_cohort_async(self, output_directory: Path) -> ProgressCoroutine[None]:
        items, skipped_count = yield from wait_for_future(
            submit_to_thread(partial(read_work_list, output_directory)), ""
        )
        self._items = sort_items(items, *self._sort_order)
        self.ui.workListToggle.checked = True
        skipped = f" Cases without a scene or with unreadable results: {skipped_count}." * bool(skipped_count)
        self._controller.show_message(
            f"G opens the next case, and a click on a column's title sorts the list.{skipped}"
        )

    def _open_next_item(self) -> None:
        self._open_item(find_next_item(self._items, self._case.path if self._case else None))

    def _open_item(self, item: WorkItem | None) -> None:
        """Save the open case, and open `item` unless it is None."""
        if any(job.title for job in self._runner.jobs):
            raise InvalidArgumentError("The case is still being processed. Wait until that ends, or cancel it.")
        open_path = self._get_open_path()
        has_other_images = not open_path and review_nodes.get_nodes_by_class(self._logic.scene, "vtkMRMLVolumeNode")
        question = "Close the current scene? It is not part of the work list, and will not be saved."
        if item and has_other_images and not widgets.ask_confirmation(self.form, question):
            return
        if self._case and open_path and self._case.has_other_images(self._logic.scene):
            question = "The scene has images that were loaded after this case. Save them into the case's file too?"
            if not widgets.ask_confirmation(self.form, question):
                return
        self._start_job(self._switch_case_async(item if item and item.scene != open_path else None))

    def _start_job(self, coroutine: ProgressCoroutine[None]) -> None:
        self._runner.start_job(
            Job(
                None,
                coroutine,
                title="Opening",
                can_cancel=False,
                needs_worker=False,
                progress_delay_s=PROGRESS_DELAY_S,
            )
        )

    def _switch_case_async(self, item: WorkItem | None) -> ProgressCoroutine[None]:
        next_case = CaseFile(item.scene) if item else None
        yield from self._save_case_async(is_required=True)
        if next_case is None:
            to_do_count = sum(not item.is_done for item in self._items)
            self._controller.show_message(f"Cases to do: {to_do_count}." if to_do_count else "Every case is done.")
            return
        try:
            yield from next_case.wait_until_extracted()
        except InputError as error:
            self._items = [item for item in self._items if item.scene != next_case.path]
            raise InputError(f"{next_case.path.parent.name} was removed from the list. {error}") from error
        yield from self._save_case_async(is_required=False)
        self._case = next_case
        yield from next_case.replace_scene(self._logic.scene)
        if not self._logic.get_reviews():
            self._case = None
            raise InvalidArgumentError(f"{next_case.path.parent.name} is a case for the other LesionCAD module.")

    def _save_case_async(self, is_required: bool) -> ProgressCoroutine[None]:
        """Save the open case until no change is left, since the reader may edit it during a write.

        If `is_required`, an unchanged case without undecided findings is saved too, which records it as done.
        """
        if (case := self._case) is None:
            return
        is_to_do = any(item.scene == case.path and not item.is_done for item in self._items)
        is_decided = all(row.finding.review.status != "unreviewed" for row in self._controller.rows)
        is_required &= is_decided and is_to_do and not case.has_external_changes()
        while case.is_open and (self._has_unsaved_changes() or is_required):
            case.check_unmodified()
            yield from self._files.save_scene_async(case.path)
            is_required = False

    def _has_unsaved_changes(self) -> bool:
        for review in self._logic.get_reviews():
            review.read_state()
        return self._logic.has_unsaved_changes

    def _on_scene_saved(self) -> None:
        path = self._files.saved_path
        if self._case and self._case.path == path:
            self._case.on_saved()
        self._items = [item.with_saved_progress() if item.scene == path else item for item in self._items]
