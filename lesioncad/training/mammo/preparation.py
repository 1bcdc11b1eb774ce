"""The part of `prepare` that both mammography models share: the patient split, and one shard a case."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal
from zipfile import ZIP_DEFLATED

from lesioncad.errors import InputError
from lesioncad.training.config import TrainingConfig
from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import CaseFiles, find_cases, split_by_patient
from lesioncad.training.mammo.shard_images import Shard, Split
from lesioncad.training.shards import write_shard


@dataclass(frozen=True)
class DatasetOptions:
    """One `[options.datasets.NAME]` table of a config, for the directory DATA/`options.subdirectory`/NAME."""

    pixel_mm: float | None = None  # where images.csv gives none
    validation_percent: int = 13
    weight: float = 1.0  # of each of its images, in sampling
    jpeg_quality: int = 90  # of the training shards
    contours: Literal["precise", "loose", "none"] = "precise"  # how closely the masks follow the masses
    is_cropped: bool = False  # the images are regions inside a breast
    tile_count: int = 3  # background tiles an image, for calcifications
    negative_findings: str = ""  # a regular expression on `findings`, for images known to have no cluster


ShardBuilder = Callable[[CaseFiles, DatasetOptions, Split], Shard | None]


def get_dataset_options(config: TrainingConfig, name: str) -> DatasetOptions:
    try:
        return DatasetOptions(**config.options.get("datasets", {}).get(name, {}))
    except TypeError as error:
        raise InputError(f"options.datasets.{name} of the config is not valid: {error}") from error


def find_configured_cases(config: TrainingConfig, data_directory: Path) -> list[CaseFiles]:
    """Return the cases of each data set that `config` names."""
    return [
        case
        for name in config.options.get("datasets", {})
        for case in find_cases(
            data_directory / config.options.get("subdirectory", "") / name, get_dataset_options(config, name).pixel_mm
        )
    ]


def write_case_shards(
    build_shard: ShardBuilder,
    config: TrainingConfig,
    cases: Sequence[CaseFiles],
    shard_directory: Path,
    executor: CaseExecutor,
) -> None:
    """Write a shard for each case outside the test split, and delete any other shard in `shard_directory`."""
    options = {name: get_dataset_options(config, name) for name in sorted({case.dataset for case in cases})}
    training, validation = split_by_patient(cases, {name: entry.validation_percent for name, entry in options.items()})
    splits: dict[Split, list[CaseFiles]] = {"training": training, "validation": validation}
    for split, split_cases in splits.items():
        directory = shard_directory / split
        directory.mkdir(parents=True, exist_ok=True)
        job = partial(_write_case_shard, build_shard, options, split, directory.absolute())
        paths = executor.map_cases(job, split_cases, f"Preparing the {split} images")
        for stale_path in set(directory.absolute().glob("*.npz")) - set(paths):
            stale_path.unlink()


def log_skipped_cases(executor: CaseExecutor) -> None:
    for case, reason in executor.skipped.items():
        logging.getLogger(__name__).warning("Skipped %s: %s", case, reason)


def _write_case_shard(
    build_shard: ShardBuilder, options: Mapping[str, DatasetOptions], split: Split, directory: Path, files: CaseFiles
) -> Path | None:
    if (shard := build_shard(files, options[files.dataset], split)) is None:
        return None
    # Shards travel to other machines, so they hold digests in place of patient and file names.
    common: dict[str, Any] = {
        "dataset": files.dataset,
        "patient": _compute_digest(files.patient),
        "weight": options[files.dataset].weight,
    }
    path = directory / f"{files.dataset}-{_compute_digest(files.name)}.npz"
    write_shard(path, common | shard[0], shard[1], ZIP_DEFLATED)
    return path


def _compute_digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]
