"""The TOML file that describes how one model is trained."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lesioncad.errors import InputError

CONFIG_DIRECTORY = Path(__file__).parent / "configs"


@dataclass(frozen=True)
class NetworkConfig:
    """One `[networks.NAME]` table. `optimizer` is a name that `timm.optim.create_optimizer_v2` accepts."""

    steps: int
    batch_size: int
    learning_rate: float
    max_seconds: float | None = None  # compresses the schedule into this time, if `steps` would take longer
    optimizer: str = "adamw"
    backbone_rate_factor: float = 1.0  # of `learning_rate`, for parameters whose name contains "backbone."
    weight_decay: float = 0.05
    warmup_fraction: float = 0.05
    ema_fraction: float = 0.05  # time constant of the weight average, as a fraction of the schedule
    options: dict[str, Any] = field(default_factory=dict)  # read by the network's own training code


@dataclass(frozen=True)
class TrainingConfig:
    kind: str
    name: str
    networks: dict[str, NetworkConfig]
    seed: int = 0
    attributions: list[str] = field(default_factory=list)  # each data set with its licence, for the card
    options: dict[str, Any] = field(default_factory=dict)  # read by the model's own training code


def read_config(path: Path | str) -> TrainingConfig:
    """Read a TOML file. A bare name such as "nodes" selects the config of that shipped model."""
    shipped_path = CONFIG_DIRECTORY / f"{path}.toml"
    path = shipped_path if str(path).isidentifier() and shipped_path.is_file() else Path(path)
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
        networks = {name: NetworkConfig(**table) for name, table in tables.pop("networks", {}).items()}
        return TrainingConfig(networks=networks, **tables)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{path.name} is not a valid training config: {error}") from error
