"""What a model's card records about the run that produced it."""

import subprocess
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from shutil import which
from typing import Any

from lesioncad import __version__
from lesioncad.training.config import TrainingConfig
from lesioncad.training.shards import compute_data_checksum


def describe_run(config: TrainingConfig, shard_paths: Iterable[Path]) -> dict[str, Any]:
    """Return the card's `settings`. `commit` is empty unless LesionCAD runs from a git checkout."""
    root = Path(__file__).parents[2]
    commit = ""
    if (root / ".git").exists() and which("git"):
        commit = subprocess.check_output(["git", "-C", root, "rev-parse", "HEAD"], text=True).strip()
    return {
        "config": asdict(config),
        "version": __version__,
        "commit": commit,
        "data_checksum": compute_data_checksum(shard_paths),
    }
