"""Saving and exporting through file dialogs. No file is replaced without confirmation."""

import re
from collections.abc import Callable
from pathlib import Path

import qt

from lesioncad.errors import InvalidArgumentError, UnsupportedInputError
from lesioncad.imaging.case_discovery import reserve_unique_name
from lesioncad.panel.bindings import Controller
from lesioncad.panel.job_runner import PROGRESS_DELAY_S, Job, JobRunner
from lesioncad.panel.widgets import Widget, ask_confirmation
from lesioncad.review.key_findings import KEY_IMAGE_FILES
from lesioncad.review.signal import Signal
from lesioncad.scene import exports, review_nodes, saving, volumes
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic

_MAX_NAME_LENGTH = 80

type Exporter = Callable[[ImageReview, Path], ProgressCoroutine[None]]  # takes the output directory
type SharedExport = tuple[list[str], Callable[[Path], ProgressCoroutine[None]]]  # file names, and their exporter


class FileActions:
    def __init__(self, controller: Controller, logic: ReviewLogic, runner: JobRunner, dialog_parent: Widget) -> None:
        self._controller = controller
        self._logic = logic
        self._runner = runner
        self._parent = dialog_parent
        self._directory = Path.home()  # where the next dialog opens
        self.reader_name = ""  # for the report and the SR
        self.saved_path: Path | None = None  # of the latest save
        self.scene_saving = Signal()  # emitted just before the scene's snapshot is taken
        self.scene_saved = Signal()

    def ask_scene_path(self) -> Path | None:
        """Return the .mrb file that the user chooses, or None if they cancel."""
        review = self._controller.current_review
        suggestion = str(self._directory / f"{_get_file_name(review) if review else 'scene'}-review.mrb")
        chosen = qt.QFileDialog.getSaveFileName(self._parent, "Save the review", suggestion, "Slicer scene (*.mrb)")
        if not chosen:
            return None
        path = Path(chosen if chosen.lower().endswith(".mrb") else f"{chosen}.mrb")
        if path != Path(chosen) and not self._confirm_overwrite([path]):  # the dialog checked only the typed name
            return None
        self._directory = path.parent
        return path

    def ask_model_path(self) -> Path | None:
        name_filter = "LesionCAD model (*.npz)"
        chosen = qt.QFileDialog.getOpenFileName(self._parent, "Load a model", str(self._directory), name_filter)
        return Path(chosen) if chosen else None

    def save_scene(self) -> None:
        if path := self.ask_scene_path():
            self.start_saving(path)

    def start_saving(self, path: Path) -> None:
        coroutine = self._save_with_message_async(path)
        self._runner.start_job(
            Job(
                None, coroutine, title="Saving", can_cancel=False, needs_worker=False, progress_delay_s=PROGRESS_DELAY_S
            )
        )

    def save_scene_async(self, path: Path) -> ProgressCoroutine[None]:
        self.scene_saving.emit()
        yield from saving.save_reviews_async(self._logic.scene, self._logic.get_reviews(), path)
        self.saved_path = path
        self.scene_saved.emit()

    def copy_report_text(self) -> None:
        qt.QApplication.clipboard().setText(self.format_report_text())
        self._controller.show_message("The report text is on the clipboard.")

    def format_report_text(self) -> str:
        return "\n\n".join(exports.format_review_text(self._logic, review) for review in self._get_analyzed_reviews())

    def _save_with_message_async(self, path: Path) -> ProgressCoroutine[None]:
        yield from self.save_scene_async(path)
        # The other images may be another patient's, in a file that is named after this one.
        volume_nodes = review_nodes.get_nodes_by_class(self._logic.scene, "vtkMRMLScalarVolumeNode")
        other_count = sum(map(volumes.is_scalar_image, volume_nodes)) - len(self._controller.reviews)
        suffix = f", with {other_count} other loaded image{'s' * (other_count > 1)} in it too" if other_count else ""
        self._controller.show_message(f"Saved {path}{suffix}")

    def export_report(self) -> None:
        self._export_reviews(
            ["report.html"],
            lambda review, directory: exports.export_report_async(
                self._logic, review, directory / "report.html", self.reader_name
            ),
        )

    def export_table(self) -> None:
        self._export_reviews(
            ["findings.csv"],
            lambda review, directory: exports.export_csv_async(self._logic, review, directory / "findings.csv"),
        )

    def export_dicom(self) -> None:
        source_paths = self._ask_source_paths()
        self._export_reviews(
            ["seg.dcm", "sr.dcm", *KEY_IMAGE_FILES],
            lambda review, directory: exports.export_dicom_async(
                self._logic, review, directory, source_paths.get(review), self.reader_name
            ),
            self._create_shared_dicom_export(source_paths),
        )

    def _create_shared_dicom_export(self, source_paths: dict[ImageReview, Path]) -> SharedExport | None:
        """Return the export of DICOM objects that cover all images of the case, if there are any."""
        return None

    def _ask_source_paths(self) -> dict[ImageReview, Path]:
        """Ask for the DICOM files of each analyzed image that was not loaded from any."""
        source_paths = {}
        for review in self._get_analyzed_reviews():
            review.image.load()
            if not exports.has_dicom_source(review):
                source_paths[review] = self._ask_source_path(review)
        return source_paths

    def _ask_source_path(self, review: ImageReview) -> Path:
        parent, name, directory = self._parent, _get_file_name(review), str(self._directory)
        reason = f"DICOM results go into the source study, and {name} was not loaded from DICOM files."
        chosen = ""
        if ask_confirmation(parent, f"{reason}\n\nIf it first came from DICOM, will you choose those files?"):
            if review.image.load().is_mammogram:
                chosen = qt.QFileDialog.getOpenFileName(parent, f"The DICOM file of {name}", directory)
            else:
                chosen = qt.QFileDialog.getExistingDirectory(parent, f"The DICOM directory of {name}", directory)
        if not chosen:
            raise UnsupportedInputError(f"{reason} Export a report or CSV instead.")
        return Path(chosen)

    def _get_analyzed_reviews(self) -> list[ImageReview]:
        """Omit images with neither a detection run nor a finding: their empty reports would read as normal."""
        return [review for review in self._controller.reviews if review.state.detection_run or review.state.findings]

    def _export_reviews(
        self, file_names: list[str], export_async: Exporter | None, shared: SharedExport | None = None
    ) -> None:
        """Write `file_names` into one subdirectory for each image, as the command does, and `shared` beside those."""
        if not self._runner.confirm_installation():
            return
        chosen = qt.QFileDialog.getExistingDirectory(self._parent, "Export into this directory", str(self._directory))
        if not chosen:
            return
        output_directory = self._directory = Path(chosen)
        used_names: set[str] = set()
        directories = {
            review: output_directory / reserve_unique_name(_get_file_name(review), used_names)
            for review in self._get_analyzed_reviews()
            if file_names
        }
        paths = [directory / name for directory in directories.values() for name in file_names]
        paths += [output_directory / name for name in shared[0]] if shared else []
        if not self._confirm_overwrite(paths):
            return

        def export_all_async() -> ProgressCoroutine[None]:
            for review, directory in directories.items():
                create_directory(directory)
                assert export_async is not None
                yield from export_async(review, directory)
            if shared:
                yield from shared[1](output_directory)
            names = ("key images" if path.name in KEY_IMAGE_FILES else path.name for path in paths if path.exists())
            written_names = ", ".join(dict.fromkeys(names))
            directory_count = len({path.parent for path in paths})
            location = (
                paths[0].parent if directory_count == 1 else f"{directory_count} directories in {output_directory}"
            )
            self._controller.show_message(f"Wrote {written_names} into {location}")

        self._runner.start_job(Job(None, export_all_async(), title="Exporting", can_cancel=False))

    def _confirm_overwrite(self, paths: list[Path]) -> bool:
        existing = [str(path) for path in paths if path.exists()]
        return not existing or ask_confirmation(self._parent, "Replace these files?\n\n" + "\n".join(existing))


def _get_file_name(review: ImageReview) -> str:
    return to_file_name(exports.get_export_name(review))


def to_file_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:_MAX_NAME_LENGTH].strip("_") or "image"


def create_directory(directory: Path) -> None:
    try:
        directory.mkdir(exist_ok=True)
    except OSError as error:
        raise InvalidArgumentError(
            f"{directory} cannot be created ({error.strerror}). Choose another directory."
        ) from error
