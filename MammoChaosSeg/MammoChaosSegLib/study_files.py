"""The export buttons for a study: one report, one table and one CAD SR for all its views."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from lesioncad.mammo.study.report_text import format_study_text
from lesioncad.panel.file_actions import FileActions, SharedExport, create_directory, to_file_name
from lesioncad.scene import exports, study_exports
from lesioncad.scene.coroutines import ProgressCoroutine, run_to_completion
from lesioncad.scene.image_review import ImageReview


class StudyFileActions(FileActions):
    """A case of one view keeps the report and the table of an image."""

    def export_report(self) -> None:
        if len(reviews := self._controller.reviews) == 1:
            super().export_report()
        else:
            export_async = partial(study_exports.export_report_async, self._logic, reviews, reader=self.reader_name)
            self._export_reviews([], None, self._create_study_export("report.html", export_async))

    def export_table(self) -> None:
        if len(reviews := self._controller.reviews) == 1:
            super().export_table()
        else:
            export_async = partial(study_exports.export_csv_async, self._logic, reviews)
            self._export_reviews([], None, self._create_study_export("findings.csv", export_async))

    def format_report_text(self) -> str:
        return format_study_text(run_to_completion(study_exports.load_study_async(self._controller.reviews)))

    def _create_shared_dicom_export(self, source_paths: dict[ImageReview, Path]) -> SharedExport:
        reviews = self._get_analyzed_reviews()
        export_async = partial(study_exports.export_cad_report_async, self._logic, reviews, sources=source_paths)
        view_name = exports.get_export_name(reviews[0]) if len(reviews) == 1 else ""  # beside its SEG and SR
        return self._create_study_export("cad_sr.dcm", export_async, view_name)

    def _create_study_export(
        self, file_name: str, export_async: Callable[[Path], ProgressCoroutine[None]], name: str = ""
    ) -> SharedExport:
        """Write into a directory called `name` or after the study, which the next patient does not share."""
        name = to_file_name(name or f"{study_exports.get_study_name(self._controller.reviews)} study")

        def export_into_async(output_directory: Path) -> ProgressCoroutine[None]:
            create_directory(output_directory / name)
            yield from export_async(output_directory / name / file_name)

        return [f"{name}/{file_name}"], export_into_async
