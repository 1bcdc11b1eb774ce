"""The patient, study and equipment attributes of the exported objects."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from pydicom import Dataset, config, uid
from pydicom.charset import convert_encodings, decode_bytes, default_encoding, encode_string
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filewriter import correct_ambiguous_vr_element
from pydicom.tag import Tag
from pydicom.valuerep import DA, TM, validate_value

import lesioncad
from lesioncad.imaging.dicom.headers import get_string

PRODUCT_NAME = "LesionCAD"

_REQUIRED = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_OPTIONAL = ("IssuerOfPatientID", "PatientAge", "StudyDescription")
_PARSERS = {"DA": DA, "TM": TM}
_TEXT_VRS = ("LO", "SH", "PN")
_MAX_LENGTHS = {"SH": 16, "LO": 64}
_PATIENT_KEYS = ("PatientName", "PatientID", "IssuerOfPatientID")  # an archive matches these, so they are never cut
_UTF_8 = "ISO_IR 192"


@dataclass(frozen=True)
class PatientStudy:
    """The attributes by which an archive files an object. Text stays undecoded: its declared encoding may be wrong."""

    attributes: Dataset  # with the text attributes empty
    encoded_text: dict[str, bytes]  # by keyword
    character_set: str | list[str] | None  # the source's SpecificCharacterSet

    def copy_into(self, dataset: Dataset) -> None:
        """Give `dataset` the source's text, byte for byte. Call this last, before `dataset` is written."""
        character_set = _UTF_8 if all(map(_is_ascii, self.encoded_text.values())) else self.character_set
        if character_set:
            dataset.SpecificCharacterSet = character_set
        else:
            dataset.pop("SpecificCharacterSet", None)
        if character_set != _UTF_8:
            _declare_utf_8_where_needed(dataset, character_set)
        # pydicom writes raw elements unchanged only if the dataset's original encoding is the one being written.
        is_implicit_vr = dataset.file_meta.TransferSyntaxUID.is_implicit_VR
        if "PixelData" in dataset:
            correct_ambiguous_vr_element(dataset["PixelData"], dataset, is_little_endian=True)
        _set_item_encodings(dataset, is_implicit_vr)
        encodings = convert_encodings(character_set) if character_set else default_encoding
        dataset.set_original_encoding(is_implicit_vr, True, encodings)
        for keyword, value in self.encoded_text.items():
            padded = value + b" " * (len(value) % 2)
            tag = Tag(keyword)
            dataset[tag] = RawDataElement(tag, dictionary_VR(tag), len(padded), padded, 0, is_implicit_vr, True)


def copy_patient_and_study(header: Dataset) -> PatientStudy:
    """Read `header`, whose text elements must still be raw. A coded value that is invalid is left empty."""
    attributes, encoded_text = Dataset(), {}
    for keyword in _REQUIRED + _OPTIONAL:
        value = ""
        if dictionary_VR(keyword) not in _TEXT_VRS:
            value = _read_valid_value(header, keyword)
        elif encoded := _read_encoded_text(header, keyword):
            encoded_text[keyword] = encoded
        if value or keyword in _REQUIRED:
            setattr(attributes, keyword, value)
    if attributes.PatientSex not in ("M", "F", "O"):
        attributes.PatientSex = ""
    attributes.StudyInstanceUID = get_or_derive_uid(header, "StudyInstanceUID")
    return PatientStudy(attributes, encoded_text, header.get("SpecificCharacterSet"))


def get_or_derive_uid(header: Dataset, keyword: str) -> str:
    """Return a UID even if it is malformed, since it refers to the source. A missing one is derived repeatably."""
    return get_string(header, keyword) or derive_uid(keyword, get_string(header, "SOPInstanceUID"))


def derive_uid(*sources: str) -> str:
    return uid.generate_uid(entropy_srcs=[PRODUCT_NAME, *sources])


def create_series_arguments(number: int, description: str) -> dict[str, Any]:
    """Return the arguments that highdicom's constructors share."""
    return {
        "series_instance_uid": uid.generate_uid(prefix=None),
        "sop_instance_uid": uid.generate_uid(prefix=None),
        "series_number": number,
        "instance_number": 1,
        "series_description": f"{PRODUCT_NAME} {description}",
        "manufacturer": PRODUCT_NAME,
        "manufacturer_model_name": PRODUCT_NAME,
        "software_versions": lesioncad.__version__,
        "device_serial_number": "1",
    }


def _read_valid_value(header: Dataset, keyword: str) -> str:
    value, vr = get_string(header, keyword), dictionary_VR(keyword)
    if vr in _PARSERS:  # older files write 1990.09.06 and 11:09:42
        value = value.replace(":", "") if vr == "TM" else value.replace(".", "").replace("-", "")
    with suppress(ValueError):
        validate_value(vr, value, config.RAISE)
        _PARSERS.get(vr, str)(value)
        return value
    return ""


def _read_encoded_text(header: Dataset, keyword: str) -> bytes:
    """Return an element's bytes without padding. Only ASCII is truncated, since a cut could split a character."""
    element = header.get_item(keyword)
    value = (element.value or b"").rstrip(b" \0") if element else b""
    if keyword in _PATIENT_KEYS or not _is_ascii(value):
        return value
    return value[: _MAX_LENGTHS.get(dictionary_VR(keyword), 64)]


def _set_item_encodings(dataset: Dataset, is_implicit_vr: bool) -> None:
    """Without this, pydicom searches each nested item for ambiguous VRs once for every level above it."""
    for element in dataset.values():
        if element.VR == "SQ":
            for item in cast("list[Dataset]", element.value):
                item.set_original_encoding(is_implicit_vr, True, default_encoding)
                _set_item_encodings(item, is_implicit_vr)


def _is_ascii(value: bytes) -> bool:
    return value.isascii() and b"\x1b" not in value  # ISO 2022 encodes Japanese in 7 bits, after an escape


def _declare_utf_8_where_needed(dataset: Dataset, character_set: str | list[str] | None) -> None:
    """Give a content item its own SpecificCharacterSet (PS3.5, 7.5.3) if `character_set` cannot encode its text."""
    for item in dataset.get("ContentSequence", ()):
        if not _can_encode(str(item.get("TextValue") or item.get("PersonName", "")), character_set):
            item.SpecificCharacterSet = _UTF_8
        _declare_utf_8_where_needed(item, character_set)


def _can_encode(value: str, character_set: str | list[str] | None) -> bool:
    encodings = convert_encodings(character_set)
    if value.isascii() or encodings[0] == default_encoding:
        return value.isascii()
    with suppress(UnicodeError):
        return decode_bytes(encode_string(value, encodings), encodings, set()) == value
    return False
