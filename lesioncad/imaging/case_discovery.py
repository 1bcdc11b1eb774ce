"""Discovery of cases in a file or a directory tree. Case names come from paths, never from patient data in headers."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, groupby
from pathlib import Path

from pydicom import uid

from lesioncad.atomic_write import StrPath
from lesioncad.errors import InputError, UnsupportedInputError
from lesioncad.imaging.dicom import headers
from lesioncad.imaging.dicom.mammogram_metadata import PROJECTION_MODALITIES, parse_mammogram_metadata
from lesioncad.imaging.dicom.slices import Slice, read_slice_headers
from lesioncad.imaging.dicom.stacks import MIN_SCAN_LENGTH_MM, Stack, group_by, group_into_stacks
from lesioncad.imaging.raster_formats import RASTER_SUFFIXES
from lesioncad.imaging.reader_utils import list_files, require_existing_path, suppress_pydicom_warnings
from lesioncad.imaging.volume_files import get_volume_stem

_MASK_NAME = re.compile(r"(.*[^a-z])?(masks?|labels?(tr|ts|map)?|segs?|segmentations?)([-_ ]?\d+)?", re.IGNORECASE)
_UID = re.compile(r"\d+(\.\d+){4,}")
_MAX_NAME_BYTES = 160
_MAMMOGRAM_CLASSES = (uid.DigitalMammographyXRayImageStorageForPresentation, uid.SecondaryCaptureImageStorage)


@dataclass(frozen=True)
class InputCase:
    """The files of one case. They are validated only by `read_ct(files)` or `read_mammogram(path)`."""

    name: str  # a valid directory name
    path: Path
    files: tuple[Path, ...]


@suppress_pydicom_warnings()
def find_cts(path: StrPath) -> list[InputCase]:
    """Return a case for each volume file under `path`, and for each study in each directory of DICOM slices."""
    root = require_existing_path(path)
    if not root.is_dir():
        return [InputCase(derive_case_name(root, root), root, find_ct_files(root))]
    files = list_files(root)
    cases = _find_dicom_cts(root, files)
    # Volume files in a directory of DICOM slices are conversions of them.
    dicom_directories = {case.path for case in cases}
    volumes = [file for file in files if get_volume_stem(file) is not None and file.parent not in dicom_directories]
    cases += [InputCase(derive_case_name(root, file), file, (file,)) for file in volumes if not is_mask(root, file)]
    if not cases:
        raise UnsupportedInputError(
            f"There is no CT in {root}. Choose DICOM slices, or a NIfTI, NRRD or MetaImage file."
        )
    return deduplicate_names(cases)


@suppress_pydicom_warnings()
def find_mammograms(path: StrPath) -> list[InputCase]:
    """Return a case for each image under `path`. A DICOM case is named by its directory, side and view."""
    root = require_existing_path(path)
    if not root.is_dir():
        return [InputCase(derive_case_name(root, root), root, (root,))]
    files = list_files(root)
    cases = [case for file in files if (case := _create_dicom_mammogram_case(root, file))]
    # Side and view are not unique if a directory has several studies.
    duplicate_names = {name for name, name_count in Counter(case.name for case in cases).items() if name_count > 1}
    cases = [_rename_by_file(root, case) if case.name in duplicate_names else case for case in cases]
    # Raster files in a directory of DICOM images are previews of them.
    dicom_directories = {case.path.parent for case in cases}
    image_files = [
        file for file in files if file.suffix.lower() in RASTER_SUFFIXES and file.parent not in dicom_directories
    ]
    # Volume files in or below a directory of either kind are conversions.
    source_directories = dicom_directories | {file.parent for file in image_files if not is_mask(root, file)}
    image_files += [
        file for file in files if get_volume_stem(file) is not None and source_directories.isdisjoint(file.parents)
    ]
    cases += [InputCase(derive_case_name(root, file), file, (file,)) for file in image_files if not is_mask(root, file)]
    if not cases:
        modality = next(
            (headers.get_modality_name(headers.read_dataset(file)) for file in files if headers.is_dicom(file)), None
        )
        raise UnsupportedInputError(
            f"There is no mammogram in {root}{f', which holds {modality}' if modality else ''}. "
            "Choose a DICOM, PNG, TIFF, JPEG or PGM file."
        )
    return deduplicate_names(cases)


def find_ct_files(file: Path) -> tuple[Path, ...]:
    """Return the files of the stack that contains the single-frame slice `file`, or else only `file`."""
    if len(read_slice_headers([file]).slices) != 1:
        return (file,)
    slice_index = read_slice_headers(
        path for path in sorted(file.parent.iterdir()) if path.is_file() and not path.name.startswith(".")
    )
    file_lists = (
        [path for part in stack.parts for path in part.files] for stack in group_into_stacks(slice_index.slices)
    )
    stack_files = next((dict.fromkeys(paths) for paths in file_lists if file in paths), None)
    return (
        *(stack_files or (dicom_slice.file for dicom_slice in slice_index.slices)),
        *(path for _, path in slice_index.corrupt_files),
    )


def _find_dicom_cts(root: Path, files: list[Path]) -> list[InputCase]:
    valid_cases: list[tuple[list[Slice], list[Path]]] = []
    invalid_cases: list[tuple[set[str], list[Path]]] = []
    for directory_files in group_by(files, lambda file: file.parent):
        try:
            slice_index = read_slice_headers(directory_files)
        except InputError:  # an unreadable file fails only its own case
            invalid_cases.append((set(), directory_files))
            continue
        corrupt_files = [file for _, file in slice_index.corrupt_files]
        valid_cases += [
            (slices, corrupt_files)
            for slices in group_by(slice_index.slices, lambda dicom_slice: dicom_slice.study_uid)
        ]
        if not slice_index.slices and (slice_index.validation_errors or corrupt_files):
            invalid_cases.append(({study for study, _ in slice_index.validation_errors}, directory_files))
    valid_cases = list(_merge_split_series(valid_cases))
    # The directories of a study's scouts, bolus tracking, dose reports and reformats are not cases.
    axial_flags = [
        any(stack.length_mm >= MIN_SCAN_LENGTH_MM and stack.plane == "axial" for stack in group_into_stacks(slices))
        for slices, _ in valid_cases
    ]
    studies_with_axial = {
        slices[0].study_uid for (slices, _), is_axial in zip(valid_cases, axial_flags, strict=True) if is_axial
    } - {""}
    groups = [
        [*dict.fromkeys(dicom_slice.file for dicom_slice in slices), *corrupt_files]
        for (slices, corrupt_files), is_axial in zip(valid_cases, axial_flags, strict=True)
        if is_axial or slices[0].study_uid not in studies_with_axial
    ]
    studies = studies_with_axial | {slices[0].study_uid for slices, _ in valid_cases} - {""}
    groups += [group for study_uids, group in invalid_cases if studies.isdisjoint(study_uids)]
    directories = [Path(os.path.commonpath([file.parent for file in group])) for group in groups]
    return [
        InputCase(derive_case_name(root, directory), directory, tuple(group))
        for directory, group in zip(directories, groups, strict=True)
    ]


def _merge_split_series(cases: list[tuple[list[Slice], list[Path]]]) -> Iterator[tuple[list[Slice], list[Path]]]:
    """Merge the (slices, corrupt files) pairs that share a stack, as DICOM media split a series across directories.

    A copy of a series in a second directory remains a separate case.
    """
    group_by_case = list(range(len(cases)))
    case_by_slice = {dicom_slice: case_index for case_index, (slices, _) in enumerate(cases) for dicom_slice in slices}
    for series in group_by(case_by_slice, lambda dicom_slice: (dicom_slice.study_uid, dicom_slice.series_uid)):
        stacks = group_into_stacks(series) if len({case_by_slice[dicom_slice] for dicom_slice in series}) > 1 else []
        has_duplicates = sum(len(stack.slices) for stack in stacks) < len(series)
        for stack in [] if has_duplicates else stacks:
            slice_cases = [case_by_slice[dicom_slice] for dicom_slice in stack.slices]
            if _is_single_acquisition(stack, slice_cases):
                merged_groups = {group_by_case[case_index] for case_index in slice_cases}
                group_by_case = [min(merged_groups) if group in merged_groups else group for group in group_by_case]
    for case_indices in group_by(range(len(cases)), group_by_case.__getitem__):
        yield (
            [dicom_slice for index in case_indices for dicom_slice in cases[index][0]],
            [file for index in case_indices for file in cases[index][1]],
        )


def _is_single_acquisition(stack: Stack, directories: list[int]) -> bool:
    """Return whether `stack` is one scan. `directories` has the directory index of each of its slices.

    Without UIDs, two patients' slices can interleave; their instance numbers then repeat.
    """
    are_consecutive = len(list(groupby(directories))) == len(set(directories))
    has_unique_numbers = len({dicom_slice.instance_number for dicom_slice in stack.slices}) == len(stack.slices)
    is_contiguous = not stack.has_duplicate_positions and (stack.gaps < 2.5 * stack.median_gap_mm).all()
    return bool(is_contiguous and (are_consecutive or has_unique_numbers))


def _create_dicom_mammogram_case(root: Path, file: Path) -> InputCase | None:
    try:
        if not headers.is_dicom(file):
            return None
        header = headers.read_dataset(file)
        is_image = headers.get_shape(header) or headers.may_have_sop_class(file, _MAMMOGRAM_CLASSES)
        if not is_image or headers.get_string(header, "Modality") not in PROJECTION_MODALITIES:
            return None
        metadata, frame_count = parse_mammogram_metadata(file, header), headers.get_frame_count(header)
    except InputError:
        return InputCase(derive_case_name(root, file), file, (file,))
    name = (
        f"{derive_case_name(root, file.parent)}_{metadata.side}_{metadata.view}"
        if metadata.side and metadata.view
        else derive_case_name(root, file)
    )
    return InputCase(name + "_raw" * metadata.is_for_processing + "_3d" * (frame_count > 1), file, (file,))


def _rename_by_file(root: Path, case: InputCase) -> InputCase:
    view = case.name.removeprefix(derive_case_name(root, case.path.parent))
    return replace(case, name=derive_case_name(root, case.path).removesuffix(view) + view)


def is_mask(root: Path, file: Path) -> bool:
    """Return whether the name of `file` ends in "mask", "label" or "seg", or its directory below `root` has such a
    name.
    """
    directory_match = _MASK_NAME.fullmatch(file.parent.name) if root in file.parent.parents else None
    return bool(
        _MASK_NAME.fullmatch(get_volume_stem(file) or file.stem) or (directory_match and not directory_match[1])
    )


def derive_case_name(root: Path, path: Path) -> str:
    """Return a valid directory name from `path` relative to `root`, or from the name of `root` if they are equal."""
    parts = list(path.relative_to(root).parts) or [Path(os.path.abspath(root)).name]  # noqa: PTH100 (keeps links)
    if path.is_file() and not path.suffix[1:].isdigit():
        parts[-1] = get_volume_stem(path) or path.stem
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', "_", truncate_uids("_".join(parts)))
    return name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").strip(". ") or "case"


def truncate_uids(text: str) -> str:
    """Shorten each UID in `text` to its last 5 characters, because a full UID identifies the patient."""
    return _UID.sub(lambda match: match[0][-5:], text)


def redact_directories(message: str, *paths: Path) -> str:
    """Remove the parent directories of `paths` from `message`, because they may be named after a patient."""
    directories = {f"{directory}{os.sep}" for path in paths for directory in path.absolute().parents[:-1]}
    for directory in sorted(directories, key=len, reverse=True):
        message = message.replace(directory, "")
    return message


def deduplicate_names(cases: list[InputCase]) -> list[InputCase]:
    """Return `cases` sorted by name, with a numeric suffix on each repeated name."""
    used_names: set[str] = set()
    ordered = sorted(cases, key=lambda case: (case.name, case.files[0]))
    return [replace(case, name=reserve_unique_name(case.name, used_names)) for case in ordered]


def reserve_unique_name(requested: str, used_names: set[str]) -> str:
    """Return `requested`, with the first free numeric suffix if needed, and add it case-folded to `used_names`."""
    names = (requested if suffix == 1 else f"{requested}-{suffix}" for suffix in count(1))
    name = next(name for name in names if name.casefold() not in used_names)
    used_names.add(name.casefold())
    return name
