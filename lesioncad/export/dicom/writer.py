"""Writing seg.dcm and sr.dcm."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from pydicom.config import disable_value_validation

from lesioncad.atomic_write import StrPath, write_atomically
from lesioncad.export.dicom.lesions import create_lesions
from lesioncad.export.dicom.measurement_report import create_measurement_report
from lesioncad.export.dicom.segmentation import create_segmentation
from lesioncad.export.dicom.source import read_dicom_source
from lesioncad.findings.finding import Finding
from lesioncad.follow_up.timeline import Scan, Timeline, build_timeline
from lesioncad.imaging.image import Image
from lesioncad.imaging.reader_utils import suppress_pydicom_warnings
from lesioncad.mammo.scores import format_calcification_note


@suppress_pydicom_warnings()
@disable_value_validation()  # it only warns, and takes a tenth of the time
def write_dicom(
    folder: StrPath,
    image: Image,
    findings: list[Finding],
    *,
    notes: Sequence[str] = (),
    timeline: Timeline | None = None,
    reader: str = "",
) -> list[Path]:
    """Write seg.dcm and sr.dcm into the directory `folder`, without rejected findings, and return their paths.

    A segmentation cannot be empty, so without findings only sr.dcm is written. `notes` become comments in it.
    `timeline` ends with this CT and supplies the response; without it the CT is a baseline. `reader` is a name.
    """
    source = read_dicom_source(image)
    lesions = create_lesions(findings, source)
    segmentation = create_segmentation(source, lesions) if lesions else None
    unique_notes = dict.fromkeys(filter(None, [*notes, "" if source.is_ct else format_calcification_note(image)]))
    time_point = (timeline or build_timeline([Scan(findings)])).time_points[-1] if source.is_ct else None
    datasets = {
        "seg.dcm": segmentation,
        "sr.dcm": create_measurement_report(source, lesions, segmentation, list(unique_notes), time_point, reader),
    }
    datasets_by_path = {Path(folder, name): dataset for name, dataset in datasets.items() if dataset is not None}
    Path(folder).mkdir(parents=True, exist_ok=True)
    # The report refers to the segmentation, so neither replaces an earlier one until both are complete.
    with ExitStack() as pending_writes:
        for path, dataset in datasets_by_path.items():
            source.patient_study.copy_into(dataset)
            dataset.save_as(pending_writes.enter_context(write_atomically(path)), enforce_file_format=True)
    if segmentation is None:
        Path(folder, "seg.dcm").unlink(missing_ok=True)
    return list(datasets_by_path)
