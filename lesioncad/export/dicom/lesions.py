"""The findings to export, with their tracking identifiers and their masks on the source frames."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from lesioncad.errors import GeometryError
from lesioncad.export.dicom.source import DicomSource, Frame
from lesioncad.findings.codes import format_tracking_uid
from lesioncad.findings.finding import Finding
from lesioncad.findings.review import assign_display_numbers
from lesioncad.imaging.image import Box, Image
from lesioncad.imaging.masks import resample_mask


@dataclass(frozen=True, eq=False)
class Lesion:
    finding: Finding
    segment_number: int
    tracking_id: str
    tracking_uid: str  # `finding.id` as a DICOM UID (PS3.5, B.2)
    patches: dict[Frame, tuple[Box, np.ndarray]]


def create_lesions(findings: list[Finding], source: DicomSource) -> list[Lesion]:
    reported_findings = [
        (number, finding) for number, finding in assign_display_numbers(findings) if finding.review.status != "rejected"
    ]
    lesions = []
    for segment_number, (number, finding) in enumerate(reported_findings, 1):
        name = f"{finding.lesion_type.display_name} {number}"
        offsets = source.compute_slice_offsets(finding.outline.get_corners())
        frames = list(compress(source.frames, (offsets.min(0) <= 0) & (offsets.max(0) >= 0)))
        patches = _resample_to_frames(finding.outline, frames) or _resample_to_nearest_frame(finding, source)
        if not patches:
            raise GeometryError(f"{name} lies outside the DICOM images. Export it with the image that it was found in.")
        tracking_uid = format_tracking_uid(finding)
        lesions.append(Lesion(finding, segment_number, name, tracking_uid, patches))
    return lesions


def _resample_to_frames(outline: Image, frames: list[Frame]) -> dict[Frame, tuple[Box, np.ndarray]]:
    patches = {frame: resample_mask(outline, frame.grid) for frame in frames}
    return {frame: (box, inside) for frame, (box, inside) in patches.items() if inside.any()}


def _resample_to_nearest_frame(finding: Finding, source: DicomSource) -> dict[Frame, tuple[Box, np.ndarray]]:
    """Shift a mask that covers only an interpolated slice onto the nearest source frame."""
    frame = source.find_nearest_frame(finding.ras)
    slice_offset = frame.grid.to_ijk(finding.ras)[2]
    shifted_matrix = finding.outline.ijk_to_ras.copy()
    shifted_matrix[:3, 3] -= slice_offset * frame.grid.ijk_to_ras[:3, 2]
    return _resample_to_frames(Image(finding.outline.array, shifted_matrix), [frame]) if abs(slice_offset) <= 5 else {}
