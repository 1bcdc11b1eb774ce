"""NIfTI-1 and NIfTI-2.

Slicer bundles no nibabel. ITK fills a truncated file with zeros and drops the shear of a tilted gantry, both silently.
"""

import gzip
import struct
from collections.abc import Callable, Sequence
from io import BufferedIOBase
from math import isfinite, prod
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from lesioncad.errors import AmbiguousInputError, UnsupportedInputError
from lesioncad.imaging.image import Image, SourceMetadata

# Offset and struct format of each field, keyed by sizeof_hdr, which identifies the version.
_LAYOUTS = {
    348: {
        "dim": (40, "8h"),
        "datatype": (70, "h"),
        "pixdim": (76, "4f"),
        "vox_offset": (108, "f"),
        "scaling": (112, "2f"),
        "units": (123, "B"),
        "form_codes": (252, "2h"),
        "qform": (256, "6f"),
        "sform": (280, "12f"),
    },
    540: {
        "datatype": (12, "h"),
        "dim": (16, "8q"),
        "pixdim": (104, "4d"),
        "vox_offset": (168, "q"),
        "scaling": (176, "2d"),
        "form_codes": (344, "2i"),
        "qform": (352, "6d"),
        "sform": (400, "12d"),
        "units": (500, "i"),
    },
}
_DTYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_CHUNK_BYTES = 2**22
NO_ORIENTATION_NOTE = "The file states no orientation, so its axes were taken as running left, posterior and superior."


def read_nifti(path: Path, check_shape: Callable[[Sequence[int]], None]) -> Image:
    """Read a NIfTI file's scaled values. `check_shape` receives the shape (3 or more axes) before any voxel is read."""
    with _open_nifti(path) as file:
        byte_order, header = _parse_header(path, file.read(max(_LAYOUTS)))
        rank, *sizes = header["dim"]
        if not 1 <= rank <= 7 or min(sizes[:rank]) < 1 or header["vox_offset"][0] < min(_LAYOUTS):
            raise ValueError("invalid dim or vox_offset")
        shape = [*sizes[:rank], 1, 1][: max(rank, 3)][::-1]
        check_shape(shape)
        _check_forms_agree(path, header)
        if header["datatype"][0] not in _DTYPES:
            raise UnsupportedInputError(f"{path.name} holds RGB or complex values, not scalars. Choose the original.")
        stored = np.empty(prod(shape), byte_order + _DTYPES[header["datatype"][0]])
        file.seek(int(header["vox_offset"][0]))
        buffer = stored.view(np.uint8).data
        for start in range(0, len(buffer), _CHUNK_BYTES):
            chunk = buffer[start : start + _CHUNK_BYTES]
            if file.readinto(chunk) < len(chunk):
                raise EOFError
        file.read(1)  # gzip checks its checksum on reaching the end
    array = stored.astype(stored.dtype.newbyteorder("="), copy=False).reshape(shape[-3:])
    slope, intercept = header["scaling"]
    if isfinite(slope + intercept) and slope != 0 and (slope, intercept) != (1, 0):
        with np.errstate(all="ignore"):
            array = array.astype(np.float32) * slope + intercept
    notes = () if max(header["form_codes"]) > 0 else (NO_ORIENTATION_NOTE,)
    return Image(array, _compute_ijk_to_ras(header), SourceMetadata(notes=notes))


def check_nifti_geometry(path: Path) -> None:
    """Raise AmbiguousInputError if the header's sform contradicts its qform or pixdim. Reads no voxels."""
    with _open_nifti(path) as file:
        _check_forms_agree(path, _parse_header(path, file.read(max(_LAYOUTS)))[1])


def _open_nifti(path: Path) -> BufferedIOBase:
    """Open `path` by its content, as ITK does: browsers and archivers decompress a file without renaming it."""
    with path.open("rb") as file:
        is_compressed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_compressed else path.open("rb")


def _parse_header(path: Path, prefix: bytes) -> tuple[str, dict[str, tuple]]:
    """Return the byte order character and the fields of the header at the start of `prefix`."""
    for byte_order in "<>":
        if layout := _LAYOUTS.get(struct.unpack_from(byte_order + "i", prefix)[0]):
            return byte_order, {
                name: struct.unpack_from(byte_order + struct_format, prefix, offset)
                for name, (offset, struct_format) in layout.items()
            }
    raise UnsupportedInputError(f"{path.name} is not a NIfTI file, despite its extension. Give it its real extension.")


def _compute_ijk_to_ras(header: dict[str, tuple]) -> np.ndarray:
    """Return the 4 x 4 matrix in mm from the sform, or else the qform, or else pixdim."""
    matrix = np.eye(4)
    matrix[:3] = np.reshape(header["sform"], (3, 4)) if header["form_codes"][1] > 0 else _compute_qform(header)
    matrix[:3] *= _MM_PER_UNIT.get(header["units"][0] & 7, 1.0)
    return matrix


def _compute_qform(header: dict[str, tuple]) -> np.ndarray:
    """Return the qform as a 3 x 4 matrix in the file's units. With a qform_code of 0, pixdim scales LPS axes."""
    handedness, *sizes = header["pixdim"]
    spacing = np.abs(sizes) if header["dim"][0] > 2 else np.abs([*sizes[:2], 1.0])
    if header["form_codes"][0] <= 0:
        return np.column_stack([np.diag(spacing * (-1, -1, 1)), np.zeros(3)])
    vector = np.array(header["qform"][:3])
    # Near 180 degrees, the square root would amplify float32 rounding errors.
    remainder = 1 - vector @ vector
    rotation = Rotation.from_quat([*vector, np.sqrt(remainder) if remainder > 1e-6 else 0]).as_matrix()
    return np.column_stack([rotation * spacing * (1, 1, -1 if handedness < 0 else 1), header["qform"][3:]])


def _check_forms_agree(path: Path, header: dict[str, tuple]) -> None:
    if header["form_codes"][1] > 0 and (difference := _describe_form_difference(header)):
        raise AmbiguousInputError(
            f"{path.name} has contradictory geometry: {difference}. "
            "Convert the scan again, or rewrite its header so that sform, qform and pixdim agree."
        )


def _describe_form_difference(header: dict[str, tuple]) -> str:
    """Return how the sform contradicts the qform or pixdim, or "" if it does not.

    A qform cannot hold shear, and forms with different codes map to different spaces, which may be shifted or rotated.
    """
    qform_code, sform_code = header["form_codes"]
    axis_count = 3 if header["dim"][0] > 2 and header["dim"][3] > 1 else 2
    sform, qform = np.reshape(header["sform"], (3, 4)), _compute_qform(header)
    sform_axes, qform_axes = sform[:, :axis_count], qform[:, :axis_count]
    spacing, pixdim = np.linalg.norm(sform_axes, axis=0), np.linalg.norm(qform_axes, axis=0)
    if not pixdim.all() or (qform_code <= 0 and np.allclose(pixdim, 1)):  # never set
        return ""
    # For a sheared sform, writers store either the step's length or the distance between planes.
    plane_distances = 1 / np.linalg.norm(np.linalg.pinv(sform_axes), axis=1)
    if not (
        np.isclose(spacing, pixdim, rtol=0.005, atol=0) | np.isclose(plane_distances, pixdim, rtol=0.005, atol=0)
    ).all():
        return f"the voxel size is {spacing.round(4)} in its sform and {pixdim.round(4)} in its qform or pixdim"
    if qform_code <= 0:
        return ""
    is_same_space, is_sheared = qform_code == sform_code, not np.allclose(spacing, plane_distances, rtol=1e-4, atol=0)
    max_degrees = 2 if is_same_space and not is_sheared else 45
    if ((sform_axes * qform_axes).sum(0) < np.cos(np.radians(max_degrees)) * spacing * pixdim).any():
        return "its sform and qform give different axis directions"
    if is_same_space and np.linalg.norm(sform[:, 3] - qform[:, 3]) > spacing.max():
        return "its sform and qform give different origins"
    return ""
