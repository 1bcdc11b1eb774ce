"""Typed access to DICOM attributes, including those of nonconforming files."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.filereader import read_file_meta_info
from pydicom.multival import MultiValue

from lesioncad.errors import CorruptFileError
from lesioncad.imaging.reader_utils import translate_decoder_errors

_MODALITY_NAMES = {"PT": "PET", "MG": "mammography", "US": "ultrasound", "NM": "nuclear medicine"}
# Files from old archives have no preamble, and start with an element of group 2 or 8.
_PREFIXES_WITHOUT_PREAMBLE = (b"\x02\x00", b"\x08\x00")


class InvalidNumberError(CorruptFileError):
    """A numeric attribute has a value that cannot be parsed."""


def read_file_prefix(path: Path) -> bytes:
    with translate_decoder_errors(path), path.open("rb") as file:
        return file.read(512)


def is_dicom(path: Path) -> bool:
    prefix = read_file_prefix(path)
    return prefix[128:132] == b"DICM" or (prefix.startswith(_PREFIXES_WITHOUT_PREAMBLE) and b"1.2.840.10008." in prefix)


def read_dataset(path: Path, *, with_pixels: bool = False, tags: list[Any] | None = None) -> Dataset:
    """Read a DICOM file, with or without a preamble. `tags` restricts the top-level elements that are kept."""
    with translate_decoder_errors(path):
        dataset = pydicom.dcmread(path, stop_before_pixels=not with_pixels, force=True, specific_tags=tags)
        if "TransferSyntaxUID" not in dataset.file_meta:
            is_implicit, _ = dataset.original_encoding
            syntax = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
            dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def get_value(dataset: Dataset, keyword: str) -> Any:
    """Return an attribute's value, or None if it is absent or cannot be parsed."""
    with suppress(Exception):  # pydicom parses on access, and raises many types
        return dataset[keyword].value
    return None


def get_string(dataset: Dataset, keyword: str) -> str:
    """Return an attribute's values joined by spaces, or "" if it is absent or cannot be parsed."""
    value = get_value(dataset, keyword)
    return " ".join(map(str, value)) if isinstance(value, MultiValue) else "" if value is None else str(value).strip()


def get_floats(dataset: Dataset, keyword: str, count: int) -> np.ndarray | None:
    """Return the first `count` numbers of an attribute, or None if it is absent or empty.

    Raise InvalidNumberError if it has a value, but not `count` finite numbers.
    """
    if keyword not in dataset:
        return None
    with suppress(Exception):  # pydicom parses on access, and raises many types
        value = dataset[keyword].value
        if value is None or (isinstance(value, str | MultiValue) and not "".join(map(str, value)).strip(" \0")):
            return None
        parsed = np.array(list(value)[:count] if isinstance(value, MultiValue | list) else [value], float)
        if parsed.shape == (count,) and np.isfinite(parsed).all():
            return parsed
    expected = "a number" if count == 1 else f"{count} numbers"
    raise InvalidNumberError(
        f"The DICOM attribute {keyword} must hold {expected}, with a point as decimal separator, but does not. "
        "Correct it, or export the image again."
    )


def get_float(dataset: Dataset, keyword: str, default: float = 0) -> float:
    """Return an attribute's first number, or `default` if it is absent or empty. See `get_floats` for errors."""
    parsed = get_floats(dataset, keyword, 1)
    return default if parsed is None else float(parsed[0])


def get_study_date(header: Dataset) -> date | None:
    """Return StudyDate, or None if it is absent or invalid. ACR-NEMA's YYYY.MM.DD is valid."""
    with suppress(ValueError):
        return date.fromisoformat(get_string(header, "StudyDate").replace(".", ""))
    return None


def compute_patient_digest(header: Dataset) -> str:
    """Return a 16-bit digest of PatientID, or else of PatientName, or "" if both are empty.

    It distinguishes two patients, and is too short to identify one.
    """
    identifier = get_string(header, "PatientID") or get_string(header, "PatientName")
    return identifier and sha256(identifier.encode(errors="replace")).hexdigest()[:4]


def get_sequence(dataset: Dataset, keyword: str) -> list[Dataset]:
    value = get_value(dataset, keyword)
    return list(value) if isinstance(value, pydicom.Sequence) else []


def get_sop_class(header: Dataset) -> str:
    return get_string(header, "SOPClassUID") or get_string(header.file_meta, "MediaStorageSOPClassUID")


def may_have_sop_class(path: Path, classes: tuple[str, ...]) -> bool:
    """Return whether the file's SOP class UID, which may be truncated or absent, is a prefix of one of `classes`."""
    class_uid = ""
    with suppress(Exception):
        class_uid = get_string(read_file_meta_info(path), "MediaStorageSOPClassUID")
    return any(candidate.startswith(class_uid) for candidate in classes)


def get_shape(header: Dataset) -> tuple[int, int] | None:
    """Return (rows, columns), or None if the file is no image or is truncated before these attributes."""
    rows, columns = get_value(header, "Rows"), get_value(header, "Columns")
    return (rows, columns) if all(isinstance(size, int) and size > 0 for size in (rows, columns)) else None


def get_frame_count(header: Dataset) -> int:
    return max(1, int(get_float(header, "NumberOfFrames")))


def get_modality_name(header: Dataset) -> str:
    modality = get_string(header, "Modality")
    return _MODALITY_NAMES.get(modality, modality if modality.isalpha() else "an unknown modality")


def get_padding_range(header: Dataset) -> tuple[int, int] | None:
    """Return the inclusive range of stored padding values, or None. Their VR often has the wrong signedness."""
    if get_floats(header, "PixelPaddingValue", 1) is None:
        return None
    first = get_float(header, "PixelPaddingValue")
    bounds = np.array([first, get_float(header, "PixelPaddingRangeLimit", first)], np.int64)
    low, high = sorted(bounds.astype(np.int16 if get_float(header, "PixelRepresentation") else np.uint16).tolist())
    return low, high


def iterate_frame_headers(header: Dataset) -> Iterator[Dataset]:
    """Yield a header for each frame, with an enhanced file's functional groups flattened into top-level attributes."""
    shared = get_sequence(header, "SharedFunctionalGroupsSequence")[:1]
    per_frame = get_sequence(header, "PerFrameFunctionalGroupsSequence")
    if not shared and not per_frame:
        yield header
        return
    common = _flatten_functional_groups(header, shared)
    for groups in per_frame or [Dataset()]:
        frame = _flatten_functional_groups(common, [groups])
        frame.file_meta = header.file_meta
        yield frame


def _flatten_functional_groups(header: Dataset, groups: list[Dataset]) -> Dataset:
    elements = dict(header.items())
    for group in groups:
        for macro in group:
            if macro.VR == "SQ" and macro.value and not macro.tag.is_private:
                elements.update(macro.value[0].items())
    return Dataset(elements)
