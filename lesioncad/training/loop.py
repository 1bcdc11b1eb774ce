"""The training loop of every network: mixed precision, a weight average and resumable checkpoints."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from timm.optim import create_optimizer_v2
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from lesioncad.atomic_write import write_atomically
from lesioncad.training.config import NetworkConfig
from lesioncad.training.precision import has_fast_bfloat16

_CHECKPOINT_INTERVAL_S = 30
_LOG_INTERVAL_S = 10
_MAX_GRADIENT_NORM = 2.0
_UNTIMED_STEP_COUNT = 4  # the first steps of a process compile and select kernels

LossFunction = Callable[[float], Mapping[str, Tensor]]
"""Takes the schedule's progress, samples one batch and returns its named scalar losses, which are summed."""


class TimeLimitError(Exception):
    """`TrainingRun.deadline` has passed. The checkpoint is written, so the same command resumes."""


@dataclass(frozen=True)
class TrainingRun:
    """Where and for how long a config is trained. Nothing here belongs to the model."""

    checkpoint_directory: Path
    device: str = "cpu"
    deadline: float = math.inf  # a value of time.monotonic()
    log: Callable[[str], None] = print

    def autocast(self) -> torch.autocast:
        """Return the mixed precision context for a forward pass. Sampling and simulation stay in float32."""
        device_type = torch.device(self.device).type
        return torch.autocast(device_type, torch.bfloat16, enabled=device_type == "cuda" or has_fast_bfloat16())

    def get_checkpoint_path(self, name: str) -> Path:
        return self.checkpoint_directory / f"{name}.pt"


def load_trained_weights(name: str, network: nn.Module, config: NetworkConfig, run: TrainingRun) -> bool:
    """Load the final weights of `name` into `network` if its checkpoint is complete, and return whether it is."""
    path = run.get_checkpoint_path(name)
    checkpoint = torch.load(path, map_location="cpu") if path.exists() else None
    if checkpoint is None or _compute_progress(checkpoint["step"], checkpoint["elapsed_s"], config) < 1:
        return False
    network.load_state_dict(checkpoint["network"])
    network.eval()
    return True


def train_network(
    name: str, network: nn.Module, compute_losses: LossFunction, config: NetworkConfig, run: TrainingRun, seed: int = 0
) -> None:
    """Train `network` in place from its checkpoint, if any, and leave it with the averaged weights in eval mode.

    `network` is already on `run.device`. `compute_losses` wraps its forward pass in `run.autocast()`.
    Raises TimeLimitError at `run.deadline`.
    """
    if load_trained_weights(name, network, config, run):
        return
    torch.backends.cudnn.benchmark = True
    optimizer = create_optimizer_v2(_group_parameters(network, config), config.optimizer, config.learning_rate)
    average = AveragedModel(network, use_buffers=True)
    average.n_averaged = average.n_averaged.cpu()  # on the device, each update would wait for it
    parts: dict[str, nn.Module | torch.optim.Optimizer] = {
        "network": network,
        "optimizer": optimizer,
        "average": average,
    }
    path, first_step, elapsed_s = run.get_checkpoint_path(name), 0, 0.0
    run.checkpoint_directory.mkdir(parents=True, exist_ok=True)
    if path.exists():
        checkpoint = torch.load(path, map_location=run.device)
        first_step, elapsed_s = checkpoint["step"], checkpoint["elapsed_s"]
        for key in parts.keys() & checkpoint.keys():  # a complete checkpoint holds only the network
            parts[key].load_state_dict(checkpoint[key])
    torch.manual_seed(seed + first_step)

    def save_checkpoint(step: int, *keys: str) -> None:
        with write_atomically(path) as temporary_path:
            states = {key: parts[key].state_dict() for key in keys}
            torch.save({"step": step, "elapsed_s": elapsed_s, **states}, temporary_path)

    network.train()
    save_time = log_time = time.monotonic()
    totals: dict[str, Tensor] = {}
    step = log_step = first_step
    progress = _compute_progress(step, elapsed_s, config)
    while progress < 1:
        now = time.monotonic()
        if now > min(run.deadline, save_time + _CHECKPOINT_INTERVAL_S):
            save_checkpoint(step, *parts)
            save_time = now
            if now > run.deadline:
                raise TimeLimitError(f"{name} stopped at step {step} of {config.steps}.")
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * compute_learning_rate_factor(progress, config)
        losses = compute_losses(progress)
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
        optimizer.step()
        step += 1
        if step > first_step + _UNTIMED_STEP_COUNT:
            elapsed_s += time.monotonic() - now
        previous_progress, progress = progress, _compute_progress(step, elapsed_s, config)
        decay = 1 - (progress - previous_progress) / max(config.ema_fraction, progress - previous_progress)
        average.multi_avg_fn = get_ema_multi_avg_fn(decay)
        average.update_parameters(network)
        totals = {key: totals.get(key, 0) + loss.detach() for key, loss in losses.items()}
        if now > log_time + _LOG_INTERVAL_S or progress >= 1:
            count = step - log_step
            means = " ".join(f"{key} {total.item() / count:.4f}" for key, total in totals.items())
            rate = count / (time.monotonic() - log_time)
            run.log(f"{name} step {step}, {progress:.0%} ({rate:.1f} steps/s) {means}")
            totals, log_step, log_time = {}, step, time.monotonic()
    network.load_state_dict(average.module.state_dict())
    network.eval()
    save_checkpoint(step, "network")


def compute_learning_rate_factor(progress: float, config: NetworkConfig) -> float:
    """Return the schedule's factor at `progress`, from 0 to 1: a linear warm-up times a cosine decay to 0."""
    warmup = min(1, (progress + 1 / config.steps) / max(1 / config.steps, config.warmup_fraction))
    return warmup * (1 + math.cos(math.pi * progress)) / 2


def _compute_progress(step: int, elapsed_s: float, config: NetworkConfig) -> float:
    """Return the fraction of the schedule that is done, by the limit that is nearer: `steps` or `max_seconds`."""
    by_steps = step / config.steps if config.steps else 1
    return min(1, max(by_steps, elapsed_s / config.max_seconds if config.max_seconds else 0))


def _group_parameters(network: nn.Module, config: NetworkConfig) -> list[dict[str, Any]]:
    """Return the optimizer's parameter groups. Biases and normalization weights have no weight decay."""
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            factor = config.backbone_rate_factor if "backbone." in name else 1
            groups[factor, config.weight_decay if parameter.ndim > 1 else 0.0].append(parameter)
    return [
        {"params": parameters, "peak_lr": factor * config.learning_rate, "weight_decay": decay}
        for (factor, decay), parameters in groups.items()
    ]
