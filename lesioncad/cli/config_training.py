"""`lesioncad prepare --config` and `lesioncad train --config`, for every kind of model."""

from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, get_args
from zipfile import BadZipFile

from typer import Argument, BadParameter, Option
from typer.core import TyperGroup

from lesioncad.cli.console import console, error_console
from lesioncad.cli.training_options import Device, MaxMinutes, check_training_setup, enforce_time_limit
from lesioncad.errors import InputError
from lesioncad.training.config import TrainingConfig, read_config

CONFIG_COMMAND = "from-config"

Config = Annotated[
    str, Option(metavar="FILE", help="A TOML file, or the name of a shipped config, such as nodes or masses.")
]


class TrainGroup(TyperGroup):
    """Dispatches `train --config ...` to the subcommand `CONFIG_COMMAND`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        has_config = any(argument.partition("=")[0] == "--config" for argument in args)
        return super().parse_args(ctx, [CONFIG_COMMAND, *args] if has_config and args[0] != CONFIG_COMMAND else args)


def prepare_from_config(
    data_directory: Annotated[Path, Argument(metavar="DATA", exists=True, file_okay=False, help="The data sets.")],
    config: Config,
    output: Annotated[Path, Option("--output", "-o", metavar="SHARDS", file_okay=False, help="The shard directory.")],
) -> None:
    """Convert scans into the compact shards that `train --config` reads. Run it again to resume."""
    training_config = _read_known_config(config)
    if not find_spec(f"lesioncad.training.{training_config.kind}.prepare"):
        raise InputError(f"The {training_config.kind} model is trained on the node shards. Use --config nodes here.")
    output.mkdir(parents=True, exist_ok=True)
    import_module(f"lesioncad.training.{training_config.kind}.prepare").prepare_shards(
        training_config, data_directory, output
    )
    console.print(f"Wrote {output}. It holds patients' images, so protect it as you do the scans.")


def train_from_config(
    shard_directory: Annotated[Path, Argument(metavar="SHARDS", exists=True, file_okay=False, help="From `prepare`.")],
    config: Config,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL.npz", dir_okay=False, help="The file to write.")],
    device: Device = "cpu",
    max_minutes: MaxMinutes = None,
    network: Annotated[
        list[str] | None, Option(metavar="NAME", help="Train only this network's checkpoint, and write no model.")
    ] = None,
    checkpoints: Annotated[
        Path | None, Option(metavar="DIR", file_okay=False, help="Default: a directory in MODEL.npz.checkpoints.")
    ] = None,
) -> None:
    """Train any model from shards. The short form is `lesioncad train --config FILE SHARDS -o MODEL.npz`."""
    training_config = _read_known_config(config)
    if unknown_names := set(network or ()) - set(training_config.networks):
        names = ", ".join(training_config.networks)
        raise BadParameter(f"The config has no network {min(unknown_names)!r}, only {names}.", param_hint="--network")
    if not (shard_paths := list(shard_directory.rglob("*.npz"))):
        raise InputError(f"{shard_directory} has no shards. Run `lesioncad prepare` first.")
    check_training_setup(device)
    from lesioncad.training.loop import TrainingRun

    output.parent.mkdir(parents=True, exist_ok=True)
    checkpoints = checkpoints or _get_checkpoint_directory(output, training_config, shard_paths)
    package = f"lesioncad.training.{training_config.kind}"
    with enforce_time_limit(max_minutes) as deadline:
        run = TrainingRun(checkpoints, device, deadline, error_console.print)
        selected_names = network or list(training_config.networks)
        import_module(f"{package}.train").train_networks(training_config, shard_directory, run, selected_names)
        if not network:
            import_module(f"{package}.build").build_model(training_config, shard_directory, run, output)
    console.print(f"Wrote {checkpoints}. Run without --network to write the model." if network else f"Wrote {output}")


def _read_known_config(path: str) -> TrainingConfig:
    from lesioncad.models.card import ModelKind

    config = read_config(path)
    if config.kind not in get_args(ModelKind):
        raise InputError(f"The config's kind is {config.kind!r}. Choose one of {', '.join(get_args(ModelKind))}.")
    return config


def _get_checkpoint_directory(output: Path, config: TrainingConfig, shard_paths: list[Path]) -> Path:
    """The name depends on the config and the shards, so that a changed run never resumes from another's weights."""
    from lesioncad.training.shards import compute_data_checksum

    try:
        key = sha256(ascii((config, compute_data_checksum(shard_paths))).encode()).hexdigest()[:12]
    except BadZipFile as error:
        raise InputError(
            "A shard is corrupt or truncated. Copy the shards again, or run `lesioncad prepare`."
        ) from error
    return output.with_name(f"{output.name}.checkpoints") / key
