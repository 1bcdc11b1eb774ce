"""Key images as DICOM Secondary Capture, which any viewer shows."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid

from lesioncad.atomic_write import StrPath, write_atomically
from lesioncad.export.ct_key_images import render_ct_key_images
from lesioncad.export.dicom.patient_study import create_series_arguments
from lesioncad.export.dicom.references import create_evidence_header, create_reference
from lesioncad.export.dicom.source import DicomSource, read_dicom_source
from lesioncad.export.key_image import KeyImage
from lesioncad.export.key_image_montage import render_montage
from lesioncad.findings.finding import Finding
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.findings.review import assign_display_numbers
from lesioncad.imaging.image import Image
from lesioncad.imaging.reader_utils import suppress_pydicom_warnings
from lesioncad.review.key_findings import KEY_IMAGE_FILES, rank_findings

_SERIES_NUMBER = 9003


@suppress_pydicom_warnings()
def write_key_images(output_directory: StrPath, image: Image, findings: list[Finding]) -> list[Path]:
    """Write a Secondary Capture for each of the first findings of `rank_findings`, and return the paths.

    The files are named as in KEY_IMAGE_FILES. Those of an earlier export with more findings are deleted.
    """
    source, render_key_images = read_dicom_source(image), _create_renderer(image)
    key_findings = sorted(rank_findings(assign_display_numbers(findings))[: len(KEY_IMAGE_FILES)])
    paths = [Path(output_directory, name) for name in KEY_IMAGE_FILES]
    series_arguments = create_series_arguments(_SERIES_NUMBER, "key images")
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    with ExitStack() as pending_writes:
        for index, (number, finding) in enumerate(key_findings):
            pixels = render_montage(_format_title(image, number, finding), render_key_images(finding))
            instance = {"sop_instance_uid": uid.generate_uid(prefix=None), "instance_number": index + 1}
            dataset = _create_capture(source, finding, pixels, **series_arguments | instance)
            dataset.save_as(pending_writes.enter_context(write_atomically(paths[index])), enforce_file_format=True)
    for path in paths[len(key_findings) :]:
        path.unlink(missing_ok=True)
    return paths[: len(key_findings)]


def _create_renderer(image: Image) -> Callable[[Finding], list[KeyImage]]:
    if not image.is_mammogram:
        return partial(render_ct_key_images, image)
    from lesioncad.export.mammogram_key_images import MammogramKeyImages  # it imports Numba

    return MammogramKeyImages(image).render_close_ups


def _format_title(image: Image, number: int, finding: Finding) -> str:
    """Omit the reader's free text, which may identify the patient and could not be removed from the pixels."""
    status = "target" if finding.review.is_target else finding.review.status
    size = f"{round_half_up_mm(finding.long_axis_mm)} x {round_half_up_mm(finding.short_axis_mm)} mm"
    numbers = image.find_slice_numbers(finding.measurement.long_caliper[0])
    location = f"series {numbers[0]}, image {numbers[1]}" if numbers else f"{image.source.side} {image.source.view}"
    return ", ".join(
        filter(None, [f"{finding.lesion_type.display_name} {number} ({status}): {size}", location.strip()])
    )


def _create_capture(source: DicomSource, finding: Finding, pixels: np.ndarray, **arguments: Any) -> Dataset:
    frame = source.find_nearest_frame(finding.measurement.long_caliper[0])
    dataset = hd.sc.SCImage.from_ref_dataset(
        create_evidence_header(source, frame),
        pixels,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        **arguments,
    )
    dataset["PatientOrientation"].clear()  # the tiles differ in orientation
    dataset.add_new("Laterality", "CS", None)
    dataset.BurnedInAnnotation = "NO"  # of text that identifies the patient
    dataset.LossyImageCompression = "01"  # the tiles are the report's JPEG images
    dataset.SourceImageSequence = [create_reference(source.sop_class_uid, frame.instance_uid)]
    source.patient_study.copy_into(dataset)
    return dataset
