"""`prepare` for the nipple model: one shard for each labelled view outside the test split."""

import csv
from functools import partial
from pathlib import Path

import numpy as np

from lesioncad.errors import InputError
from lesioncad.imaging.mammogram import read_mammogram
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.masses.preprocessing import Preprocessing, preprocess_mammogram
from lesioncad.mammo.study.nipple import compute_search_mask
from lesioncad.training.config import TrainingConfig
from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import CaseFiles, find_cases, split_by_patient
from lesioncad.training.shards import write_shard

Labels = dict[tuple[str, str], tuple[float, float]]
"""The nipple's (column, row), by data set and image file name."""


def read_labels() -> Labels:
    with Path(__file__).with_name("labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {(row["dataset"], Path(row["image"]).name): (float(row["column"]), float(row["row"])) for row in rows}


def get_label(labels: Labels, files: CaseFiles) -> tuple[float, float] | None:
    return labels.get((files.dataset, files.image_path.name))


def prepare_shards(config: TrainingConfig, data_directory: Path, shard_directory: Path) -> None:
    labels, root = read_labels(), data_directory / config.options["subdirectory"]
    datasets = [name for name in sorted({dataset for dataset, _ in labels}) if (root / name).is_dir()]
    cases = [files for name in datasets for files in find_cases(root / name) if get_label(labels, files)]
    if not cases:
        raise InputError(f"{root} holds none of the labelled views. It needs cdd-cesm or cbis-masses.")
    splits = split_by_patient(cases, dict.fromkeys(datasets, config.options["validation_percent"]))
    for name, members in zip(("training", "validation"), splits, strict=True):
        (shard_directory / name).mkdir(parents=True, exist_ok=True)
        CaseExecutor().map_cases(partial(_write_case, config, labels, shard_directory / name), members, "Preparing")


def _write_case(config: TrainingConfig, labels: Labels, directory: Path, files: CaseFiles) -> None:
    image = read_mammogram(files.image_path, files.pixel_mm)
    breast = find_breast(image)
    grid = preprocess_mammogram(image, breast, Preprocessing(**config.options["preprocessing"]))
    nipple = grid.to_ijk(image.to_ras([*labels[files.dataset, files.image_path.name], 0]))[:2]
    write_shard(
        directory / f"{files.dataset}-{files.image_path.stem}.npz",
        {"dataset": files.dataset, "patient": files.patient, "nipple": nipple.tolist()},
        {
            "image": grid.array[0].astype(np.float16),
            "search_mask": compute_search_mask(grid, breast, config.options["inference"]["search_margin_mm"]),
        },
    )
