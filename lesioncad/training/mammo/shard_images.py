"""The location of mammography shards, and the JPEG encoding of their images."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import numpy as np
import PIL.Image

from lesioncad.errors import InputError
from lesioncad.training.shards import read_shard

Split = Literal["training", "validation"]
Shard = tuple[dict[str, Any], dict[str, np.ndarray]]


def encode_jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    """Return the JPEG bytes of uint8 `pixels`, as a uint8 array."""
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "JPEG", quality=quality, optimize=True)
    return np.frombuffer(file.getvalue(), np.uint8)


def list_shards(shard_directory: Path, split: Split) -> list[Path]:
    if paths := sorted((shard_directory / split).glob("*.npz")):
        return paths
    raise InputError(f"{shard_directory} has no {split} shards. Run `lesioncad prepare` first.")


def read_decoded_shard(path: Path) -> Shard:
    """Read a shard, and replace each array `NAME_jpeg` by the decoded image `NAME`."""
    metadata, arrays = read_shard(path)
    for name in [name for name in arrays if name.endswith("_jpeg")]:
        arrays[name.removesuffix("_jpeg")] = np.asarray(PIL.Image.open(io.BytesIO(arrays.pop(name).tobytes())))
    return metadata, arrays


def read_decoded_shards(shard_directory: Path, split: Split) -> list[Shard]:
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(read_decoded_shard, list_shards(shard_directory, split)))
