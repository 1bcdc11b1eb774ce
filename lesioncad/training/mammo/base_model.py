"""The model that a training starts from. `prepare` copies it beside the shards."""

import shutil
from pathlib import Path

from lesioncad.models.card import ModelKind
from lesioncad.models.file import ModelFile, load_model

_FILE_NAME = "base_model.npz"


def copy_base_model(kind: ModelKind, model_path: Path, shard_directory: Path) -> ModelFile:
    """Validate the model at `model_path`, copy it into `shard_directory`, and return it."""
    model = load_model(kind, model_path, _validate_networks)
    shard_directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(model_path, shard_directory / _FILE_NAME)
    return model


def read_base_model(kind: ModelKind, shard_directory: Path) -> ModelFile | None:
    path = shard_directory / _FILE_NAME
    return load_model(kind, path, _validate_networks) if path.is_file() else None


def _validate_networks(file: ModelFile) -> ModelFile:
    if not file.manifest.networks or file.manifest.networks.keys() - file.arrays.keys():
        raise ValueError("it lacks a network")
    return file
