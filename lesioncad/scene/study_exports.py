"""Export of the reviews of a study's views as one report, CSV file or CAD SR, which the worker writes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lesioncad.mammo.study.examination import Study
from lesioncad.mammo.study.naming import remove_side_and_view
from lesioncad.review.study_links import create_view
from lesioncad.scene import exports, mammography_study
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic
from lesioncad.worker.tasks import Task


def get_study_name(reviews: Sequence[ImageReview]) -> str:
    _, view = mammography_study.get_side_and_view(reviews[0].volume)
    return remove_side_and_view(exports.get_export_name(reviews[0]), view)


def load_study_async(reviews: Sequence[ImageReview]) -> ProgressCoroutine[Study]:
    images = []
    for review in reviews:
        images.append((yield from review.image.load_async()))
    return Study(
        [create_view(image, review.synchronize_scene()) for image, review in zip(images, reviews, strict=True)]
    )


def export_report_async(
    logic: ReviewLogic, reviews: Sequence[ImageReview], path: Path, reader: str = ""
) -> ProgressCoroutine[None]:
    study, card = (yield from load_study_async(reviews)), logic.get_card()
    runs = [run for review in reviews if (run := review.state.detection_run)]
    cards = [card] if not runs or any(run.model_name == card.name for run in runs) else []
    notes = [f"Marked by {run.description}." for run in runs if run.description not in ("", card.name)]
    yield from logic.call_worker_async(
        Task.WRITE_STUDY_REPORT, path, study, name=get_study_name(reviews), cards=cards, notes=notes, reader=reader
    )


def export_csv_async(logic: ReviewLogic, reviews: Sequence[ImageReview], path: Path) -> ProgressCoroutine[None]:
    study = yield from load_study_async(reviews)
    yield from logic.call_worker_async(Task.WRITE_STUDY_CSV, path, study, name=get_study_name(reviews))


def export_cad_report_async(
    logic: ReviewLogic, reviews: Sequence[ImageReview], path: Path, sources: Mapping[ImageReview, Path]
) -> ProgressCoroutine[None]:
    """`sources` has the DICOM file of each review whose volume has no source file."""
    views = []
    for review in reviews:
        image, findings = yield from exports.load_dicom_findings_async(review, sources.get(review))
        views.append(replace(create_view(image, review.state), findings=findings))
    yield from logic.call_worker_async(Task.WRITE_CAD_REPORT, path, Study(views))
