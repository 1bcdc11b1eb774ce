"""Shards: the compact `.npz` files that `prepare` writes and `train` reads."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from zipfile import ZIP_LZMA, ZipFile

import numpy as np

from lesioncad.atomic_write import write_atomically


def write_shard(
    path: Path, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray], compression: int = ZIP_LZMA
) -> None:
    """Write `arrays` and the JSON object `metadata`. `compression` is a `zipfile` constant."""
    with write_atomically(path) as temporary_path, ZipFile(temporary_path, "w", compression) as archive:
        for name, array in {"metadata": np.array(json.dumps(metadata)), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def read_shard_metadata(path: Path) -> dict[str, Any]:
    with np.load(path) as archive:
        return json.loads(archive["metadata"].item())


def read_shard(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the metadata and the arrays that `write_shard` was given."""
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("metadata").item()), arrays


def compute_data_checksum(paths: Iterable[Path]) -> str:
    """Return a SHA-256 over the entries of the shards at `paths`, independent of their order and timestamps."""
    entries = []
    for path in paths:
        with ZipFile(path) as archive:
            entries += [(path.name, entry.filename, entry.file_size, entry.CRC) for entry in archive.infolist()]
    return hashlib.sha256(json.dumps(sorted(entries)).encode()).hexdigest()
