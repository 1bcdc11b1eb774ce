"""A time point outside a scene: its image and its review."""

from collections.abc import Sequence
from dataclasses import dataclass

from lesioncad.follow_up.timeline import Timeline, build_timeline
from lesioncad.imaging.image import Image
from lesioncad.review.state import ReviewState


@dataclass(frozen=True)
class SavedScan:
    name: str
    scan_id: str  # by which its follow-up refers to it
    image: Image
    state: ReviewState


def assess_history(history: Sequence[SavedScan]) -> Timeline:
    return build_timeline([scan.state.to_scan(scan.name, scan.image.study_date) for scan in history])
