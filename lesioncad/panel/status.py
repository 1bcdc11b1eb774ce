"""The text and the color of the status banner."""

from typing import Literal, NamedTuple

from lesioncad.findings.warning_text import format_warning
from lesioncad.panel.bindings import Controller
from lesioncad.panel.job_runner import JobRunner
from lesioncad.scene.style import format_finding_name

State = Literal["empty", "ready", "question", "running", "failed", "unmarked", "marked", "reviewed"]

_COLORS: dict[State, str] = {
    "empty": "128, 128, 128",
    "ready": "128, 128, 128",
    "question": "255, 170, 0",
    "running": "40, 130, 230",
    "failed": "225, 45, 45",
    "unmarked": "150, 95, 220",
    "marked": "255, 190, 25",
    "reviewed": "50, 180, 90",
}


class Status(NamedTuple):
    state: State
    text: str

    @property
    def style_sheet(self) -> str:
        """The background is translucent, so that it suits Slicer's light and dark styles."""
        color = _COLORS[self.state]
        return f"QLabel {{ background: rgba({color}, 45); border-left: 4px solid rgb({color}); padding: 6px; }}"


def get_job_status(runner: JobRunner) -> Status | None:
    if job := runner.visible_job:
        _, stage = job.progress
        return Status("running", f"{job.title}: {stage[0].lower()}{stage[1:]}…" if stage else f"{job.title}…")
    return Status("failed", runner.installation_error) if runner.installation_error else None


def get_empty_status(image_description: str, has_unsupported_volume: bool) -> Status:
    if has_unsupported_volume:
        return Status("empty", f"The image in view is not a {image_description}. Load or show one to begin.")
    return Status("empty", f"Load a {image_description} to begin.")


def get_case_status(controller: Controller) -> Status:
    reviews = controller.reviews
    for review in reviews:
        if error := controller.synchronization_errors.get(review) or controller.analysis_errors.get(review):
            location = f" on {review.volume.GetName()}" if len(reviews) > 1 else ""
            return Status("failed", f"Failed{location}. {error}")
    statuses = [row.finding.review.status for row in controller.rows]
    unsearched_count = sum(review.state.detection_run is None for review in reviews)
    if not statuses and unsearched_count == len(reviews):
        return Status("ready", "Not analysed yet. Press Detect, or use Click on a lesion.")
    coverage = _format_coverage(controller, unsearched_count)
    if not statuses:
        return Status("unmarked", f"Analysed, nothing marked. That does not mean the image is normal.{coverage}")
    total, warning = f"{len(statuses)} finding{'s' * (len(statuses) > 1)}", _find_warning(controller)
    remarks = f"{coverage} {warning}".rstrip()
    if "unreviewed" in statuses:
        return Status("marked", f"{total}, {statuses.count('unreviewed')} to review.{remarks}")
    decisions = f"{statuses.count('accepted')} accepted, {statuses.count('rejected')} rejected"
    return Status("marked" if unsearched_count or warning else "reviewed", f"{total} reviewed: {decisions}.{remarks}")


def _format_coverage(controller: Controller, unsearched_count: int) -> str:
    image_count = len(controller.reviews)
    if unsearched_count:
        images = "this image" if image_count == 1 else f"{unsearched_count} of the {image_count} images"
        return f" Detect has not run on {images}."
    regions = {run.search_region for review in controller.reviews if (run := review.state.detection_run)} - {""}
    return f" Only the {' and '.join(sorted(regions))} was searched." if regions else ""


def _find_warning(controller: Controller) -> str:
    for review, finding in controller.rows:
        location = f" of {review.volume.GetName()}" if len(controller.reviews) > 1 else ""
        if warning := format_warning(finding, format_finding_name(finding).lower() + location):
            return warning
    return ""
