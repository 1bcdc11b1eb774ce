"""Export of a review as a report, a CSV file or DICOM objects, which the worker writes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from math import prod
from pathlib import Path

import numpy as np

from lesioncad.errors import GeometryError, InputError, InvalidArgumentError, UnsupportedInputError
from lesioncad.findings.finding import Finding
from lesioncad.follow_up.timeline import Timeline
from lesioncad.imaging.case_discovery import truncate_uids
from lesioncad.imaging.ct import read_ct, read_stack
from lesioncad.imaging.dicom.slices import read_slice_headers
from lesioncad.imaging.dicom.stacks import group_into_stacks
from lesioncad.imaging.image import Image
from lesioncad.imaging.intensity_lut import has_matching_gradient_signs
from lesioncad.imaging.mammogram import read_mammogram
from lesioncad.imaging.reader_utils import list_files, suppress_pydicom_warnings
from lesioncad.review import edits
from lesioncad.review.report_text import format_report_text
from lesioncad.review.state import DetectionRun, ReviewState
from lesioncad.scene import follow_ups, review_nodes, transforms, volumes
from lesioncad.scene.coroutines import ProgressCoroutine, submit_to_thread, wait_for_future
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic
from lesioncad.scene.volume_image import CtImage
from lesioncad.worker.tasks import Task


def export_report_async(
    logic: ReviewLogic, review: ImageReview, path: Path, reader: str = ""
) -> ProgressCoroutine[None]:
    history = _get_history(logic, review)
    prior_images = []
    for prior in history[:-1]:
        prior_images.append((yield from prior.image.load_async()))
    image = yield from review.image.load_async()
    state, card = review.synchronize_scene(), logic.get_card()
    run = state.detection_run or DetectionRun(card.name)
    cards = [card] if run.model_name == card.name else []  # only the card of the model that made the detections
    notes = [f"Marked by {run.description}."] if run.description not in ("", card.name) else []
    notes += format_coverage_notes(state)
    findings, name = list(state.findings), get_export_name(review)
    options = {"name": name, "cards": cards, "notes": notes, "reader": reader, "prior_images": prior_images}
    yield from logic.call_worker_async(
        Task.WRITE_REPORT, path, image, findings, timeline=_create_timeline(history), **options
    )


def format_review_text(logic: ReviewLogic, review: ImageReview) -> str:
    """Return the report text of a CT review."""
    timeline = follow_ups.create_timeline(_get_history(logic, review))
    return "\n".join([format_report_text(review.image.load(), timeline), *format_coverage_notes(review.state)])


def _get_history(logic: ReviewLogic, review: ImageReview) -> list[ImageReview]:
    """Return the time points up to `review`, with every edit in the scene read."""
    review.synchronize_scene()
    history = follow_ups.get_history(logic.get_reviews(), review)
    for prior in history[:-1]:
        prior.synchronize_scene()
    return history


def _create_timeline(history: list[ImageReview]) -> Timeline | None:
    return follow_ups.create_timeline(history) if history[-1].image.subject == CtImage.subject else None


def format_coverage_notes(state: ReviewState) -> list[str]:
    if state.detection_run is None:
        return ["Detect has not run on this image: only what the reader marked is listed."]
    region = state.detection_run.search_region
    return [f"Only the {region} {'were' if ' and ' in region else 'was'} searched."] if region else []


def export_csv_async(logic: ReviewLogic, review: ImageReview, path: Path) -> ProgressCoroutine[None]:
    image = yield from review.image.load_async()
    findings = list(review.synchronize_scene().findings)
    yield from logic.call_worker_async(Task.WRITE_CSV, path, findings, name=get_export_name(review), image=image)


def get_export_name(review: ImageReview) -> str:
    """Return a name for exports. Slicer's name of a DICOM volume is header text, which may identify the patient."""
    uids = review.volume.GetAttribute("DICOM.instanceUIDs")
    if not uids:
        return truncate_uids(review_nodes.get_node_name(review.volume))
    source = volumes.load_source_metadata(review.volume)
    label = "CT" if review.image.subject == "ct" else f"{source.side} {source.view}".strip() or "Mammogram"
    return f"{label} {sha256(uids.encode()).hexdigest()[:6]}"  # distinct for each series


def has_dicom_source(review: ImageReview) -> bool:
    return review.image.local_image is not None and bool(review.image.local_image.source.dicom_files)


def export_dicom_async(
    logic: ReviewLogic, review: ImageReview, output_directory: Path, source: Path | None = None, reader: str = ""
) -> ProgressCoroutine[None]:
    """Write a SEG, an SR and key images. `source` is the image's DICOM file or directory, if the volume has none."""
    image, findings = yield from load_dicom_findings_async(review, source)
    notes, timeline = format_coverage_notes(review.state), _create_timeline(_get_history(logic, review))
    yield from logic.call_worker_async(
        Task.WRITE_DICOM, output_directory, image, findings, notes=notes, timeline=timeline, reader=reader
    )
    yield from logic.call_worker_async(Task.WRITE_KEY_IMAGES, output_directory, image, findings)


def load_dicom_findings_async(
    review: ImageReview, source: Path | None = None
) -> ProgressCoroutine[tuple[Image, list[Finding]]]:
    """Return the review's image as its DICOM files have it, and the findings in that image's coordinates."""
    image = yield from review.image.load_async()
    local_image, findings = review.image.local_image, list(review.synchronize_scene().findings)
    assert local_image is not None
    parent_transform = review.image.get_parent_transform(local_image)
    if source is not None:
        # Without source files, a non-linear parent can only be Slicer's acquisition transform.
        untransformed = local_image if transforms.is_linear(parent_transform) else image
        local_image = yield from wait_for_future(
            submit_to_thread(partial(_read_original_image, untransformed, source)), "Reading the DICOM images"
        )
    elif not transforms.is_linear(parent_transform):
        raise GeometryError("DICOM results refer to the acquired geometry. Remove the image's warp, then export.")
    if parent_transform is not None and transforms.is_linear(parent_transform):
        world_to_local = np.linalg.inv(transforms.get_matrix_to_world(parent_transform))
        findings = [edits.transform_finding(finding, local_image, world_to_local) for finding in findings]
    return local_image, findings


@suppress_pydicom_warnings()
def _read_original_image(image: Image, source: Path) -> Image:
    """Read the DICOM image at `source` that matches `image` in geometry and content."""
    for original in _read_candidate_images(source, image):
        if not original.source.dicom_files:
            raise UnsupportedInputError(
                f"{source.name} is not DICOM, so there is no study to put results in. Export a report or CSV."
            )
        if _is_same_scan(image.to_canonical(), original.to_canonical()):
            return original
    raise InvalidArgumentError(f"{source.name} is not the image that was reviewed. Choose the DICOM that it came from.")


def _read_candidate_images(source: Path, reference: Image) -> Iterator[Image]:
    """Yield the image at `source`, or of several series each one with as many voxels as `reference`."""
    if reference.is_mammogram:
        mammogram = read_mammogram(source, reference.spacing[:2].tolist())
        yield Image(mammogram.array, reference.ijk_to_ras, mammogram.source)
    elif source.is_dir() and len(stacks := group_into_stacks(read_slice_headers(list_files(source)).slices)) > 1:
        for stack in stacks:
            with suppress(InputError):
                if prod(stack.build_grid().shape) == reference.array.size:
                    yield read_stack(stack, [])
    else:
        yield read_ct(source)


def _is_same_scan(first: Image, second: Image) -> bool:
    if first.array.shape != second.array.shape or np.abs(first.get_corners() - second.get_corners()).max() > 0.5:
        return False
    subsample = tuple(slice(None, None, 1 + size // 32) for size in first.array.shape[:2])
    return has_matching_gradient_signs(first.array[subsample], second.array[subsample])
