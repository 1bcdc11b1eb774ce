"""A scan for the raw top-level elements of a little-endian DICOM file.

pydicom needs several milliseconds to parse a header, and the slices of a series differ in only a few elements.
The scan finds those, and shows that the others equal the ones that pydicom has already parsed in another slice.
"""

import struct
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

_MAX_HEADER_BYTES = 2**16
_TRANSFER_SYNTAX_TAG, _PIXEL_DATA_TAG, _ITEM_TAG = 0x00020010, 0x7FE00010, 0xFFFEE000
_META_GROUP, _DELIMITER_GROUP = 0x0002, 0xFFFE
_UNDEFINED_LENGTH = 0xFFFFFFFF
_IMPLICIT_SYNTAX = b"1.2.840.10008.1.2"
_SHORT_VRS = {vr.encode() for vr in EXPLICIT_VR_LENGTH_16}
_LONG_VRS = {vr.encode() for vr in EXPLICIT_VR_LENGTH_32}
_unpack_element = struct.Struct("<HH2sH").unpack_from
_unpack_length = struct.Struct("<I").unpack_from


class RawHeader(NamedTuple):
    values: dict[int, bytes]  # by tag, including TransferSyntaxUID
    pixel_offset: int  # of the value of PixelData, in bytes
    pixel_length: int  # -1 if the pixel data is encapsulated


def scan_header(path: Path, tags: Container[int]) -> RawHeader | None:
    """Return the undecoded values of the top-level `tags` in `path`, and the location of its pixel data.

    Return None for any file that needs pydicom: one that is unreadable, malformed, big-endian or deflated,
    that has no preamble, or whose header exceeds `_MAX_HEADER_BYTES`.
    """
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_HEADER_BYTES)
        return _scan_elements(data, tags) if data[128:132] == b"DICM" else None
    except (OSError, struct.error):
        return None


def _scan_elements(data: bytes, tags: Container[int]) -> RawHeader | None:
    values: dict[int, bytes] = {}
    offset, is_implicit = 132, False
    open_elements: list[tuple[int, int]] = []  # (tag, value offset) of the enclosing elements of undefined length
    while True:
        group, element, vr, length = _unpack_element(data, offset)
        tag = group << 16 | element
        offset += 8
        if group == _DELIMITER_GROUP or (is_implicit and group != _META_GROUP):
            (length,) = _unpack_length(data, offset - 4)
        elif vr in _LONG_VRS:
            (length,) = _unpack_length(data, offset)
            offset += 4
        elif vr not in _SHORT_VRS:
            return None
        if tag == _PIXEL_DATA_TAG and not open_elements:
            return RawHeader(values, offset, -1 if length == _UNDEFINED_LENGTH else length)
        if length == _UNDEFINED_LENGTH:
            open_elements.append((tag, offset))
            continue
        start, offset = offset, offset + length
        if group == _DELIMITER_GROUP and tag != _ITEM_TAG and open_elements:
            tag, start = open_elements.pop()
        if tag == _TRANSFER_SYNTAX_TAG:
            values[tag] = data[start:offset]
            is_implicit = values[tag].rstrip(b"\0 ") == _IMPLICIT_SYNTAX
        elif tag in tags and not open_elements:
            values[tag] = data[start:offset]
