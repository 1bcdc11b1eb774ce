"""Findings as a label map on the image's own grid."""

import gzip
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lesioncad.atomic_write import StrPath, write_atomically
from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.findings.review import assign_display_numbers
from lesioncad.imaging.image import LPS_TO_RAS, Image
from lesioncad.imaging.masks import resample_mask


def write_labels(path: StrPath, image: Image, findings: Iterable[Finding]) -> None:
    """Write each finding's display number into its voxels. Where findings overlap, the smaller one is kept."""
    if Path(path).suffix.lower() != ".nrrd":
        raise InvalidArgumentError(f"path must end in .nrrd, but its name is {Path(path).name}.")
    numbered_findings = sorted(assign_display_numbers(findings), key=lambda entry: -entry[1].measurement.volume_mm3)
    fits_in_a_byte = all(number < 256 for number, _ in numbered_findings)
    labels = np.zeros(image.array.shape, np.uint8 if fits_in_a_byte else np.uint16)
    for number, finding in numbered_findings:
        box, inside = resample_mask(finding.outline, image)
        labels[box][inside] = number
    # SimpleITK's NRRD writer is not used, because it reports success when the disk is full.
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(_format_nrrd_header(image.with_array(labels)).encode())
        with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as compressed_file:
            compressed_file.write(labels.data)


def _format_nrrd_header(labels: Image) -> str:
    columns = (LPS_TO_RAS @ labels.ijk_to_ras)[:3].T.tolist()  # the flip is its own inverse
    *steps, origin = (f"({x},{y},{z})" for x, y, z in columns)
    fields = {
        "type": labels.array.dtype.name,
        "dimension": 3,
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, labels.array.shape[::-1])),
        "space directions": " ".join(steps),
        "kinds": "domain domain domain",
        "endian": sys.byteorder,
        "encoding": "gzip",
        "space origin": origin,
    }
    return "NRRD0004\n" + "".join(f"{name}: {value}\n" for name, value in fields.items()) + "\n"
