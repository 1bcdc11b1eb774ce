"""The CT series and segmentations in a tree, from a few headers for each directory: NIH alone has 110,000 files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset

from lesioncad.errors import InputError
from lesioncad.export.dicom.patient_study import PRODUCT_NAME
from lesioncad.imaging.dicom.headers import get_frame_count, get_sequence, get_string, is_dicom, read_dataset
from lesioncad.imaging.dicom.stacks import group_by
from lesioncad.training.nodes.datasets.dicom_seg import find_node_segments
from lesioncad.training.nodes.datasets.public_datasets import identify_public_dicom_case

_MAX_FULLY_READ_FILE_COUNT = 8


@dataclass(frozen=True)
class Series:
    files: tuple[Path, ...]
    patient: str
    study_uid: str
    series_uid: str


@dataclass(frozen=True)
class Seg:
    file: Path
    study_uid: str
    series_uid: str  # of the CT that it references
    description: str


class DicomIndex(NamedTuple):
    series: list[Series]
    segs: list[Seg]  # of nodes
    other_segmented_studies: set[str]  # the studies that have any other SEG, or an RT structure set
    corrupt_files: list[Path]


def index_dicom(files: list[Path]) -> DicomIndex:
    directories = list(map(_DirectoryIndex, group_by(files, lambda file: file.parent)))
    segs = [seg for directory in directories for seg in directory.segs]
    parts = [series for directory in directories for series in directory.group_series(segs)]
    referenced_uids = {seg.series_uid for seg in segs} - {""}
    # Discs split a series over several directories, and a referenced series must be complete.
    series_groups = group_by(
        parts, lambda series: (series.patient, series.series_uid) if series.series_uid in referenced_uids else series
    )
    others = {study for directory in directories for study in directory.other_segmented_studies}
    return DicomIndex(
        list(map(_merge_series, series_groups)),
        segs,
        others,
        [file for directory in directories for file in directory.corrupt_files],
    )


class _DirectoryIndex:
    """The series and SEGs of one directory. Headers are read lazily and are not kept."""

    def __init__(self, files: list[Path]) -> None:
        self.segs: list[Seg] = []
        self.other_segmented_studies: set[str] = set()
        self.corrupt_files: list[Path] = []
        self._files, self._unread = files, dict.fromkeys(files)
        self._cts: list[Series] = []  # each with a single file
        self._has_seg = self._has_frames = False
        self._read(_select_probe_files(files))
        if self._has_seg:  # there may be more
            self._read(list(self._unread))

    def _read(self, files: list[Path]) -> None:
        for file in files:
            del self._unread[file]
        for file in filter(is_dicom, files):
            try:
                header = read_dataset(file)
            except InputError:
                self.corrupt_files.append(file)
                continue
            self._has_seg |= get_string(header, "Modality") == "SEG"
            if _is_node_seg(header):
                self.segs.append(_create_seg(file, header))
            elif get_string(header, "Modality") in ("SEG", "RTSTRUCT"):
                self.other_segmented_studies.add(get_string(header, "StudyInstanceUID"))
            elif _is_ct(header):
                uids = get_string(header, "StudyInstanceUID"), get_string(header, "SeriesInstanceUID")
                self._cts.append(Series((file,), get_string(header, "PatientID") or uids[0], *uids))
                self._has_frames |= get_frame_count(header) > 1

    def group_series(self, segs: list[Seg]) -> list[Series]:
        """Return a Series for each study, or for each series where that study has a SEG."""
        studies, referenced_uids = {seg.study_uid for seg in segs}, {seg.series_uid for seg in segs}
        has_unreferenced_series = any(
            series.study_uid in studies and series.series_uid not in referenced_uids for series in self._cts
        )
        if has_unreferenced_series or len({series.series_uid for series in self._cts}) > 1:
            self._read(list(self._unread))
        groups = group_by(
            self._cts, lambda series: (series.study_uid, series.study_uid in studies and series.series_uid)
        )
        merged_series = [_merge_series(group, *self.corrupt_files) for group in groups]
        if len(merged_series) == 1:
            merged_series = [replace(merged_series[0], files=tuple(self._files))]
        return [series for series in merged_series if len(series.files) > 1 or self._has_frames]


def _merge_series(parts: list[Series], *others: Path) -> Series:
    return replace(parts[0], files=(*(file for part in parts for file in part.files), *others))


def find_series_segs(series: Series, all_series: list[Series], segs: list[Seg]) -> list[Seg]:
    """Return the SEGs that reference `series`. A public or unreferenced SEG matches its study's only CT."""
    matching_segs = [seg for seg in segs if seg.series_uid == series.series_uid]
    if not matching_segs and [other for other in all_series if other.study_uid == series.study_uid] == [series]:
        in_study = [seg for seg in segs if seg.study_uid == series.study_uid]
        matching_segs = [
            seg for seg in in_study if not seg.series_uid or identify_public_dicom_case(series.patient, seg.description)
        ]
    return sorted(matching_segs, key=lambda seg: seg.file)


def _select_probe_files(files: list[Path]) -> list[Path]:
    """Return the files of median and extreme size, because a SEG's size differs from that of slices."""
    if len(files) <= _MAX_FULLY_READ_FILE_COUNT:
        return files
    by_size = sorted(files, key=lambda file: file.stat().st_size)
    return list(dict.fromkeys([by_size[len(files) // 2], *by_size[:2], *by_size[-2:]]))


def _is_ct(header: Dataset) -> bool:
    has_position = "ImagePositionPatient" in header or get_frame_count(header) > 1
    return (
        get_string(header, "Modality") == "CT" and has_position and "LOCALIZER" not in get_string(header, "ImageType")
    )


def _is_node_seg(header: Dataset) -> bool:
    """LesionCAD's own SEGs are excluded, because their findings may be unreviewed."""
    if get_string(header, "Modality") != "SEG" or get_string(header, "Manufacturer") == PRODUCT_NAME:
        return False
    is_public = (
        identify_public_dicom_case(get_string(header, "PatientID"), get_string(header, "SeriesDescription")) is not None
    )
    return is_public or bool(find_node_segments(header))


def _create_seg(file: Path, header: Dataset) -> Seg:
    referenced = next(
        (get_string(item, "SeriesInstanceUID") for item in get_sequence(header, "ReferencedSeriesSequence")), ""
    )
    return Seg(file, get_string(header, "StudyInstanceUID"), referenced, get_string(header, "SeriesDescription"))
