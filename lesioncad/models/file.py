"""The model file: plain arrays, a JSON card and a JSON manifest in one .npz, never a pickle. Needs only NumPy."""

import json
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from lesioncad.atomic_write import StrPath, write_atomically
from lesioncad.errors import CorruptFileError, InputError, InvalidArgumentError, NewerFormatError, UnsupportedInputError
from lesioncad.models.card import ModelCard, ModelKind
from lesioncad.models.manifest import Manifest
from lesioncad.models.migration import migrate_format_4

FORMAT = 5
MAX_UNPACKED_BYTES = 2**30
_OLDEST_FORMAT = 4
_PARSING_ERRORS = (
    AttributeError,
    BadZipFile,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,  # zipfile: an encrypted entry or an unknown compression; json: excessive nesting
    TypeError,
    ValueError,
    zlib.error,
)

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class ModelFile:
    """The contents of a model file, in the current format."""

    card: ModelCard
    manifest: Manifest
    arrays: Arrays


def get_shipped_model_path(kind: ModelKind) -> Path:
    return Path(__file__).parent / "shipped" / f"{kind}.npz"


def save_model(path: StrPath, model: ModelFile) -> None:
    entries: dict[str, Any] = {
        "card": json.dumps({"format": FORMAT, **model.card.to_stored_dict()}),
        "manifest": json.dumps(asdict(model.manifest)),
        **model.arrays,
    }
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **entries)


def read_card(kind: ModelKind, path: StrPath | None = None) -> ModelCard:
    """Read the card of the model file at `path`, or of the shipped model."""
    with _open_model(kind, Path(path or get_shipped_model_path(kind))) as (card, _, _):
        return card


def load_model[Model](kind: ModelKind, path: StrPath | None, build: Callable[[ModelFile], Model]) -> Model:
    """Return `build` of the model file at `path`, or of the shipped model. The result is cached until the file changes.

    `build` raises KeyError, TypeError or ValueError for contents that it cannot use.
    """
    file = Path(path or get_shipped_model_path(kind)).absolute()
    return _build_model(kind, file, file.stat().st_mtime_ns if file.is_file() else 0, build)


@lru_cache(maxsize=6)
def _build_model(kind: ModelKind, path: Path, modified_ns: int, build: Callable[[ModelFile], Any]) -> Any:
    with _open_model(kind, path) as (card, archive, version):
        arrays = {name: archive[name] for name in archive if name != "card"}
        if version == FORMAT:
            manifest = Manifest.from_json(json.loads(arrays.pop("manifest").item()))
        else:
            manifest, arrays = migrate_format_4(kind, arrays)
        return build(ModelFile(card, manifest, arrays))


@contextmanager
def _open_model(kind: ModelKind, path: Path) -> Iterator[tuple[ModelCard, Arrays, int]]:
    """Yield the card, the lazily read arrays and the format version. Parsing errors become InputErrors."""
    if not path.is_file():
        raise InvalidArgumentError(f"There is no model file at {path}. Check the path.")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            _check_array_sizes(ZipFile(file))
            fields = dict(json.loads(archive["card"].item()))
            if (version := fields.pop("format")) > FORMAT:
                raise NewerFormatError(f"{path.name} was made by a newer LesionCAD. Update LesionCAD to use it.")
            if version < _OLDEST_FORMAT:
                raise UnsupportedInputError(
                    f"{path.name} has model format {version}, which is not supported. Train it again."
                )
            card = ModelCard.from_stored_dict(fields)
            if card.kind != kind:
                raise InvalidArgumentError(f"{path.name} is a model for {card.kind}. Choose a model for {kind}.")
            if not 0 <= card.threshold <= 1:
                raise ValueError(f"its threshold {card.threshold} is outside 0 to 1")
            yield card, archive, version
    except InputError:
        raise
    except _PARSING_ERRORS as error:
        raise CorruptFileError(
            f"{path.name} is not a valid LesionCAD model ({error}). Choose a file made by `lesioncad train`."
        ) from error


def _check_array_sizes(archive: ZipFile) -> None:
    """Raise ValueError before NumPy allocates what an array header claims."""
    if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise ValueError("it unpacks to more than 1 GiB")
    for entry in archive.infolist():
        with archive.open(entry) as file:
            if np.lib.format.read_magic(file) != (1, 0):
                raise ValueError(f"{entry.filename} is not a plain array")
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if math.prod(shape) * dtype.itemsize > entry.file_size:
            raise ValueError(f"{entry.filename} is shorter than its shape {shape}")
