"""The anatomy model's training data: node shards, and the model-labelled landmarks of `landmarks.csv`."""

import csv
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from lesioncad.errors import InputError
from lesioncad.training.anatomy.scans import Scan, create_scan
from lesioncad.training.config import TrainingConfig
from lesioncad.training.nodes.data.shard_format import list_scan_paths, read_scan_shard

Landmarks = dict[str, dict[str, np.ndarray]]
"""RAS positions, by scan name and landmark name."""


def read_landmarks() -> Landmarks:
    landmarks: Landmarks = defaultdict(dict)
    with Path(__file__).with_name("landmarks.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            landmarks[row["scan"]][row["landmark"]] = np.array([row["r"], row["a"], row["s"]], float)
    return dict(landmarks)


def list_shards(shard_directory: Path) -> list[Path]:
    """Return the scan shards that have landmarks. Test patients are never among them."""
    names = read_landmarks().keys()
    paths = [path for split in ("train", "validation") for path in list_scan_paths(shard_directory, split)]
    if not (paths := sorted(path for path in paths if path.stem in names)):
        raise InputError(f"{shard_directory.name} has no shard of a scan in landmarks.csv. Prepare the node shards.")
    return paths


def load_scans(paths: list[Path], config: TrainingConfig, device: str) -> tuple[list[Scan], list[bool]]:
    """Return the scans on `device`, and whether each belongs to one of the config's validation patients."""
    scans, is_held_out = [], []
    with ThreadPoolExecutor() as executor:
        for shard in executor.map(read_scan_shard, paths):
            hu = torch.from_numpy(shard.hu).to(device)
            scans.append(create_scan(shard.metadata["name"], hu, np.array(shard.metadata["ijk_to_ras"])))
            is_held_out.append(shard.metadata["patient"] in config.options["validation_patients"])
    return scans, is_held_out
