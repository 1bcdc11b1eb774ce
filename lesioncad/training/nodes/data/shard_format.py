"""The layout of a node shard directory. Needs only NumPy, so that training can read it on any machine.

`scans/NAME.npz` holds one scan on a grid whose i, j and k run left, posterior and superior. `points.npz` holds the
point annotations of all scans, so that they can change without rewriting any voxels. Positions in shards are
millimetres from the center of the first voxel, along i, j and k.
"""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any
from zipfile import ZIP_BZIP2

import numpy as np

from lesioncad.training.shards import read_shard, read_shard_metadata, write_shard

AIRWAY_LABEL = 255
"""In `ScanShard.labels`. The values from 1 up to it are the masks of annotations."""

# Steps of 12 HU in fat, soft tissue and enhanced vessels, and coarser ones in lung and bone.
_HU_LEVELS = np.concatenate(
    [[-1000], np.arange(-920, -200, 70), np.arange(-180, 252, 12), np.arange(252, 600, 50), np.arange(650, 1600, 150)]
).astype(np.int16)


class PointKind(IntEnum):
    NODE = 0
    LESION = 1  # non-nodal: teaches the segmenter, and is a negative for the other networks
    NEGATIVE = 2
    IGNORED = 3  # neither a node nor background


class SiteGroup(IntEnum):
    NECK = 0
    AXILLA = 1
    PARATRACHEAL = 2
    MEDIASTINUM = 3
    SUBCARINAL = 4
    HILUM = 5
    RETROPERITONEUM = 6
    MESENTERY = 7
    PELVIS = 8  # with the groins
    OTHER_FAT = 9
    LUNG = 10  # this and the next are sites of non-nodal lesions
    ORGAN = 11


@dataclass(frozen=True)
class ScanShard:
    """`metadata` has name, patient, split, ijk_to_ras, spacing_mm, noise_hu and is_fully_annotated."""

    metadata: dict[str, Any]
    hu: np.ndarray  # int16 [k, j, i]
    labels: np.ndarray  # uint8 [k, j, i]
    sites: np.ndarray  # rows of a position and a SiteGroup


def get_scan_path(shard_directory: Path, name: str) -> Path:
    return shard_directory / "scans" / f"{name}.npz"


def list_scan_paths(shard_directory: Path, split: str) -> list[Path]:
    paths = sorted((shard_directory / "scans").glob("*.npz"))
    return [path for path in paths if read_shard_metadata(path)["split"] == split]


def write_scan_shard(shard_directory: Path, shard: ScanShard) -> None:
    """Write `shard` with its HU rounded to `_HU_LEVELS`, which makes it about a tenth of the size."""
    values = np.arange(_HU_LEVELS[0], _HU_LEVELS[-1] + 1)
    lookup_table = np.searchsorted((_HU_LEVELS[1:] + _HU_LEVELS[:-1]) / 2, values).astype(np.uint8)
    codes = lookup_table[shard.hu.clip(values[0], values[-1]) - values[0]]
    arrays = {"codes": codes, "hu_levels": _HU_LEVELS, "labels": shard.labels, "sites": shard.sites}
    path = get_scan_path(shard_directory, shard.metadata["name"])
    path.parent.mkdir(parents=True, exist_ok=True)
    write_shard(path, shard.metadata, arrays, ZIP_BZIP2)


def read_scan_shard(path: Path) -> ScanShard:
    metadata, arrays = read_shard(path)
    return ScanShard(metadata, arrays["hu_levels"][arrays["codes"]], arrays["labels"], arrays["sites"])


def write_points(shard_directory: Path, points_by_scan: dict[str, np.ndarray]) -> None:
    """Each array has rows of a position, a short axis in mm, a PointKind, and the value of its mask or 0."""
    write_shard(shard_directory / "points.npz", {}, {f"scan-{name}": rows for name, rows in points_by_scan.items()})


def read_points(shard_directory: Path) -> dict[str, np.ndarray]:
    _, arrays = read_shard(shard_directory / "points.npz")
    return {name.removeprefix("scan-"): rows for name, rows in arrays.items()}
