"""A pydicom decoding plugin for 16-bit grayscale JPEG-LS that releases the GIL, which pydicom's own plugins hold."""

from importlib.util import find_spec

import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner

PLUGIN_NAME = "lesioncad"
DECODER_DEPENDENCIES = dict.fromkeys(uid.JPEGLSTransferSyntaxes, ("imagecodecs",))  # pydicom reads it


def is_available(transfer_syntax: str) -> bool:
    """Return False in Slicer's process, which has no imagecodecs."""
    return transfer_syntax in DECODER_DEPENDENCIES and find_spec("imagecodecs") is not None


def decode_frame(codestream: bytes, runner: DecodeRunner) -> bytes:
    """Raises an exception if the stream's size or precision contradicts the header."""
    from imagecodecs import jpegls_decode

    return jpegls_decode(codestream, out=np.empty((runner.rows, runner.columns), "<u2")).tobytes()
