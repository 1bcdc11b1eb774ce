"""Decoding of pixel data in any transfer syntax to stored values, without rescaling or inversion."""

import struct
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import as_pixel_options, get_decoder, pixel_array

from lesioncad.errors import UnsupportedInputError
from lesioncad.imaging.dicom import jpeg_ls_plugin
from lesioncad.imaging.dicom.headers import get_frame_count, read_dataset
from lesioncad.imaging.reader_utils import translate_decoder_errors

# Of the packages that Slicer bundles, only SimpleITK decodes these.
_ITK_SYNTAXES = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_HTJ2K_SYNTAXES = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
_PYDICOM_SYNTAXES = (
    *uid.UncompressedTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    uid.JPEG2000,
    uid.JPEG2000Lossless,
    uid.JPEGBaseline8Bit,
    uid.RLELossless,
)


_DIRECT_SYNTAXES = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    *uid.JPEGLSTransferSyntaxes,
    uid.JPEG2000,
    uid.JPEG2000Lossless,
)


for _syntax in uid.JPEGLSTransferSyntaxes:
    get_decoder(_syntax).add_plugin(jpeg_ls_plugin.PLUGIN_NAME, (jpeg_ls_plugin.__name__, "decode_frame"))


class PixelFormat(NamedTuple):
    transfer_syntax: uid.UID
    options: dict[str, Any]  # the Image Pixel attributes, as keyword arguments of pydicom's decoders


class PixelLocation(NamedTuple):
    """The position and format of a single grayscale frame in its file."""

    pixel_format: PixelFormat
    offset: int
    length: int  # -1 for the rest of the file


def get_pixel_format(header: Dataset) -> PixelFormat | None:
    """Return the format of the pixel data, or None unless `read_frame` can decode it."""
    syntax, options = header.file_meta.TransferSyntaxUID, as_pixel_options(header)
    is_supported = syntax in _DIRECT_SYNTAXES and options.get("samples_per_pixel") == options["number_of_frames"] == 1
    return PixelFormat(syntax, options) if is_supported else None


def read_frame(path: Path, location: PixelLocation) -> np.ndarray:
    """Return the stored values at `location` as [row, column], without parsing the header again."""
    syntax, options = location.pixel_format
    with translate_decoder_errors(path), path.open("rb") as file:
        file.seek(location.offset)
        data = file.read(location.length)
        arguments: dict[str, Any] = {"pixel_keyword": "PixelData", "allow_excess_frames": False, **options}
        decoder = get_decoder(syntax)
        if jpeg_ls_plugin.PLUGIN_NAME in decoder.available_plugins and options["bits_allocated"] == 16:
            arguments["decoding_plugin"] = jpeg_ls_plugin.PLUGIN_NAME
        pixels, _ = decoder.as_array(data, **arguments)
        return pixels


def read_stored_pixels(path: Path) -> np.ndarray:
    """Return the file's stored values as [frame, row, column], with a last RGB axis for a color image."""
    dataset = read_dataset(path, with_pixels=True)
    with translate_decoder_errors(path):
        syntax = dataset.file_meta.TransferSyntaxUID
        is_grayscale = dataset.setdefault("SamplesPerPixel", 1).value == 1
        if syntax in _ITK_SYNTAXES:
            pixels = _decode_frames(dataset, _decode_with_itk)
        elif syntax == uid.RLELossless and is_grayscale:
            pixels = _decode_frames(dataset, _decode_rle)
        elif syntax in _HTJ2K_SYNTAXES:
            # Pillow's OpenJPEG decodes HTJ2K, but pydicom passes it only JPEG 2000.
            dataset.file_meta.TransferSyntaxUID = uid.JPEG2000
            pixels = pixel_array(dataset)
        elif syntax in _PYDICOM_SYNTAXES:
            pixels = pixel_array(dataset, allow_excess_frames=False)
        else:
            raise UnsupportedInputError(
                f"{path.name} has a transfer syntax that cannot be decoded ({syntax.name}). Export it uncompressed."
            )
        return pixels.reshape(get_frame_count(dataset), dataset.Rows, dataset.Columns, *(() if is_grayscale else (3,)))


def _decode_frames(dataset: Dataset, decode: Callable[[Dataset, bytes], np.ndarray]) -> np.ndarray:
    frames = generate_frames(dataset.PixelData, number_of_frames=get_frame_count(dataset))
    pixels = np.stack([decode(dataset, frame) for frame in frames])
    pixels = pixels.view(f"{'i' if dataset.PixelRepresentation else 'u'}{pixels.itemsize}")
    if (unused_bits := 8 * pixels.itemsize - dataset.BitsStored) > 0:
        pixels <<= unused_bits
        pixels >>= unused_bits
    return pixels


def _decode_rle(dataset: Dataset, frame: bytes) -> np.ndarray:
    """Decode one RLE frame. Each byte plane is a PackBits stream, which Pillow unpacks faster than pydicom or ITK."""
    count, *starts = struct.unpack_from("<16I", frame)
    if count * 8 != dataset.BitsAllocated:
        raise ValueError("wrong number of segments")
    planes = np.empty((dataset.Rows * dataset.Columns, count), np.uint8)
    for plane, (start, stop) in enumerate(pairwise([*starts[:count], len(frame)])):
        planes[:, -1 - plane] = PIL.Image.frombytes("L", (len(planes), 1), frame[start:stop], "packbits", "L")
    return planes.view(f"<u{count}")


def _decode_with_itk(dataset: Dataset, frame: bytes) -> np.ndarray:
    """Decode one frame through a temporary file with a minimal header, so that ITK neither rescales nor inverts."""
    import SimpleITK as sitk  # it is slow to import

    _check_jpeg(dataset, frame)
    minimal = Dataset()
    minimal.file_meta = FileMetaDataset()
    minimal.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    minimal.SOPClassUID, minimal.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "2.25.1"
    minimal.Rows, minimal.Columns, minimal.SamplesPerPixel = dataset.Rows, dataset.Columns, dataset.SamplesPerPixel
    minimal.PhotometricInterpretation = "MONOCHROME2" if dataset.SamplesPerPixel == 1 else "RGB"
    minimal.BitsAllocated = minimal.BitsStored = dataset.BitsAllocated
    minimal.HighBit, minimal.PixelRepresentation = dataset.BitsAllocated - 1, 0
    minimal.add_new("PixelData", "OB", encapsulate([frame]))
    with tempfile.TemporaryDirectory() as directory:
        minimal.save_as(Path(directory, "frame.dcm"), enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(Path(directory, "frame.dcm"), imageIO="GDCMImageIO"))


def _check_jpeg(dataset: Dataset, frame: bytes) -> None:
    """Raise ValueError if `frame` is truncated, which ITK ignores, or contradicts `dataset`, which can crash ITK."""
    offset = 2
    while frame[offset + 1] not in (0xC0, 0xC1, 0xC3):  # start-of-frame markers
        offset += 1 if frame[offset + 1] == 0xFF else 2 + int.from_bytes(frame[offset + 2 : offset + 4])
    precision, *size = struct.unpack_from(">BHHB", frame, offset + 4)
    is_complete = frame.startswith(b"\xff\xd8") and b"\xff\xd9" in frame[-16:]
    has_valid_precision = 2 <= precision <= dataset.BitsAllocated and dataset.BitsAllocated in (8, 16)
    if not is_complete or not has_valid_precision or size != [dataset.Rows, dataset.Columns, dataset.SamplesPerPixel]:
        raise ValueError("the JPEG stream does not match the header")
