"""Grouping mammogram cases into studies."""

from collections.abc import Hashable, Sequence
from pathlib import Path

from lesioncad.errors import InputError
from lesioncad.imaging.case_discovery import InputCase
from lesioncad.imaging.dicom import headers
from lesioncad.imaging.dicom.mammogram_metadata import (
    parse_mammogram_metadata,
    parse_side_and_view,
    read_mammogram_header,
)
from lesioncad.imaging.reader_utils import suppress_pydicom_warnings
from lesioncad.mammo.study.naming import remove_side_and_view

_MAX_VIEW_COUNT = 16  # more images with one key are a cohort whose identifiers were all set to one value


def group_into_studies(sources: Sequence[InputCase]) -> list[tuple[InputCase, list[InputCase]]]:
    """Return each study, as an InputCase with its name and a path that identifies it, with its views.

    DICOM files are one study if they have one patient ID and StudyInstanceUID. Other files are one study if they are
    in one directory, and their names differ only in a side and a view, which none of them repeats.
    """
    groups: dict[Hashable, list[tuple[InputCase, str]]] = {}
    for source in sources:
        key, view = _read_study_key(source)
        groups.setdefault(key, []).append((source, view))
    studies = []
    for key, members in groups.items():
        views = [source for source, _ in members]
        has_repeats = len({parse_side_and_view(source.path.stem) for source in views}) < len(views)
        if len(views) > _MAX_VIEW_COUNT or (isinstance(key, Path) and has_repeats):
            studies += [(source, [source]) for source in views]
            continue
        first, view = members[0]
        name = remove_side_and_view(first.name, view) or "study"
        studies.append((InputCase(name, key if isinstance(key, Path) else first.path.parent / str(key), ()), views))
    return studies


@suppress_pydicom_warnings()
def _read_study_key(source: InputCase) -> tuple[Hashable, str]:
    """Return a value that is equal for the views of one study, and the projection."""
    path = source.path
    try:
        if headers.is_dicom(path):
            header = read_mammogram_header(path)
            metadata = parse_mammogram_metadata(path, header)
            key = metadata.study_uid, headers.get_string(header, "PatientID"), metadata.is_for_processing
            return key if metadata.study_uid else path, metadata.view
    except (InputError, OSError):  # reading the image reports it
        return path, ""
    side, view = parse_side_and_view(path.stem)
    return path.parent / f"*{remove_side_and_view(path.stem, view)}{path.suffix}" if side and view else path, view
