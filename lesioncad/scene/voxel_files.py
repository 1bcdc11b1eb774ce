"""Reading and writing the voxels of a scene's volumes outside MRML, which would block the GUI thread for seconds.

Slicer handles only a placeholder of at most 2 x 2 x 2 voxels with each volume's geometry, so it still defines the
file's header. The functions that take a path access no MRML node and may run on any thread.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from lesioncad.scene import volumes
from lesioncad.scene.volumes import Node

PLACEHOLDER_BOX = np.s_[:2, :2, :2]

_MAX_HEADER_BYTES = 2**14
_DTYPES = {"short": "i2", "unsigned short": "u2", "unsigned char": "u1", "int": "i4", "float": "f4", "double": "f8"}


def wrap_voxels(array: np.ndarray) -> vtk.vtkImageData:
    """Return image data that shares the memory of the [k, j, i] `array`, if that is contiguous."""
    data = vtk.vtkImageData()
    data.SetDimensions(array.shape[::-1])
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(array.ravel()))
    return data


@contextmanager
def substitute_placeholder(volume: Node) -> Iterator[np.ndarray]:
    """Give the scalar `volume` placeholder voxels, and yield its own. No observer sees the placeholder."""
    array, connection = volumes.get_array(volume), volume.GetImageDataConnection()
    original_producer, producer = connection.GetProducer(), vtk.vtkTrivialProducer()
    producer.SetOutput(wrap_voxels(array[PLACEHOLDER_BOX]))
    with slicer.util.NodeModify(volume):
        volume.SetImageDataConnection(producer.GetOutputPort())
        try:
            yield array
        finally:
            volume.SetImageDataConnection(original_producer.GetOutputPort(connection.GetIndex()))


def list_volume_files(scene_file: Path) -> dict[str, Path]:
    """Return the data file of each volume storage node in the .mrml file, by node ID, if it is in that directory."""
    directory = scene_file.parent.resolve()
    files = {
        element.get("id", ""): (directory / unquote(element.get("fileName", ""))).resolve()
        for element in ElementTree.parse(scene_file).getroot().findall("VolumeArchetypeStorage")
    }
    return {node_id: file for node_id, file in files.items() if file.is_relative_to(directory) and file.is_file()}


def write_voxels(output: IO[bytes], placeholder_file: Path, array: np.ndarray) -> None:
    """Write `array` as NRRD, with the header of the uncompressed `placeholder_file`."""
    contents = placeholder_file.read_bytes()
    header = contents[: -array[PLACEHOLDER_BOX].nbytes]
    if not header.endswith(b"\n\n") or b"\nencoding: raw\n" not in header:
        raise OSError("an image's header is incomplete")
    output.write(_replace_sizes(header, array.shape))
    for plane in array:
        output.write(np.ascontiguousarray(plane).data)


def detach_voxels(file: Path) -> np.ndarray | None:
    """Return the [k, j, i] voxels of an uncompressed scalar NRRD `file`, and reduce that file to a placeholder.

    Return None and leave any other file to Slicer, including a left-handed volume, whose slices it reverses.
    """
    with file.open("rb") as stream:
        header = b"".join(stream.read(_MAX_HEADER_BYTES).partition(b"\n\n")[:2])
    fields = dict(re.findall(r"(?m)^([a-z ]+): (.*)$", header.decode("latin-1")))
    expected = {"dimension": "3", "encoding": "raw", "space": "left-posterior-superior"}
    is_native = fields.get("endian", sys.byteorder) == sys.byteorder and fields.get("type") in _DTYPES
    if not header.startswith(b"NRRD") or not expected.items() <= fields.items() or not is_native:
        return None
    shape = [int(size) for size in fields.get("sizes", "").split()[::-1]]
    directions = np.array(re.findall(r"[-+.\de]+", fields.get("space directions", "")), float)
    dtype = np.dtype(_DTYPES[fields["type"]])
    is_complete = file.stat().st_size == len(header) + prod(shape) * dtype.itemsize
    if len(shape) != 3 or not is_complete or directions.size != 9 or np.linalg.det(directions.reshape(3, 3)) <= 0:
        return None
    array = np.fromfile(file, dtype, offset=len(header)).reshape(shape)
    file.write_bytes(_replace_sizes(header, array[PLACEHOLDER_BOX].shape) + array[PLACEHOLDER_BOX].tobytes())
    return array


def _replace_sizes(header: bytes, shape: tuple[int, ...]) -> bytes:
    return re.sub(rb"(?m)^sizes: .*", b"sizes: %d %d %d" % shape[::-1], header)
