"""`lesioncad train masses`: prepare, train and build in one call, with a config adapted to the arguments."""

import shutil
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lesioncad import __version__
from lesioncad.models.file import ModelFile
from lesioncad.training.config import TrainingConfig, read_config
from lesioncad.training.loop import TrainingRun
from lesioncad.training.mammo.base_model import copy_base_model
from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import CaseFiles
from lesioncad.training.masses.build import build_model
from lesioncad.training.masses.initialization import has_current_detector, write_pretrained_weights
from lesioncad.training.masses.networks import NETWORK_NAME
from lesioncad.training.masses.prepare import prepare_cases
from lesioncad.training.masses.train import train_networks

# A CPU would take half a minute for a batch of the config masses_full.
_CPU_BATCH_SIZE, _CPU_OPTIONS = 6, {"patch_size": 192, "segmenter_batch_size": 12}
_CPU_RATE_FACTOR, _FINE_TUNING_RATE_FACTOR = 0.5, 0.3


def train_custom_model(
    cases: Sequence[CaseFiles],
    output_path: Path,
    executor: CaseExecutor,
    *,
    steps: int,
    seed: int,
    use_pretrained: bool,
    base_model: Path | None,
    attributions: Sequence[str],
    device: str,
    log: Callable[[str], None],
) -> None:
    """Train on `cases` outside the test split. An interrupted run resumes from a directory beside `output_path`."""
    config = _adapt_config(output_path.stem, steps, seed, attributions, device)
    if base_model or not use_pretrained:
        del config.options["pretrained"]
    initial = zlib.crc32(base_model.read_bytes()) if base_model and base_model.is_file() else use_pretrained
    # The name depends on the inputs, so that a run on other data or of another release never resumes from it.
    inputs = [(case.dataset, case.name, case.pixel_mm) for case in cases], seed, initial, __version__
    directory = output_path.with_name(f"{output_path.stem}-checkpoints-{zlib.crc32(repr(inputs).encode()):08x}")
    directory.mkdir(parents=True, exist_ok=True)
    run = TrainingRun(directory, device, log=log)
    try:
        if base_model:
            config = _adapt_to_base_model(config, copy_base_model("masses", base_model, directory))
        elif use_pretrained:
            write_pretrained_weights(config.options["pretrained"], directory)
        prepare_cases(config, cases, directory, executor)
        train_networks(config, directory, run)
        build_model(config, directory, run, output_path)
    except BaseException:
        if not run.get_checkpoint_path(NETWORK_NAME).exists():
            shutil.rmtree(directory)
        raise
    shutil.rmtree(directory)


def _adapt_config(name: str, steps: int, seed: int, attributions: Sequence[str], device: str) -> TrainingConfig:
    config = read_config("masses_full")
    network = replace(config.networks[NETWORK_NAME], steps=steps)
    if device == "cpu":
        rate, options = _CPU_RATE_FACTOR * network.learning_rate, network.options | _CPU_OPTIONS
        network = replace(network, batch_size=_CPU_BATCH_SIZE, learning_rate=rate, options=options)
    options = {key: value for key, value in config.options.items() if key not in ("datasets", "subdirectory")}
    return TrainingConfig(config.kind, name, {NETWORK_NAME: network}, seed, list(attributions), options)


def _adapt_to_base_model(config: TrainingConfig, base: ModelFile) -> TrainingConfig:
    """Lower the learning rate, and keep a segmenter without prompts as it is, since its decoder would start anew."""
    network, options = config.networks[NETWORK_NAME], dict(config.options)
    if has_current_detector(base):
        network = replace(network, learning_rate=_FINE_TUNING_RATE_FACTOR * network.learning_rate)
    else:
        network = replace(network, backbone_rate_factor=_FINE_TUNING_RATE_FACTOR * network.backbone_rate_factor)
    if "prompts" not in base.manifest.networks["segmenter"].inputs:
        network = replace(network, options=network.options | {"segmenter_batch_size": 0})
        options["score"] = {key: base.manifest.parameters["calibration"][key] for key in options["score"]}
    return replace(config, networks={NETWORK_NAME: network}, options=options)
