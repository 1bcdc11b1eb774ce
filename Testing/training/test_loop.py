import itertools
from dataclasses import replace

import pytest
import torch
from torch import nn

from lesioncad.errors import InputError
from lesioncad.training import loop
from lesioncad.training.config import CONFIG_DIRECTORY, NetworkConfig, read_config
from lesioncad.training.loop import TimeLimitError, TrainingRun, train_network

CONFIG = NetworkConfig(steps=150, batch_size=16, learning_rate=0.1, weight_decay=0)


def fit_line(run, config=CONFIG):
    """Return the fitted network and the number of batches that it was given."""
    network, fractions = nn.Linear(1, 1), []

    def compute_losses(fraction):
        fractions.append(fraction)
        x = torch.randn(CONFIG.batch_size, 1)
        return {"error": (network(x) - (2 * x - 1)).square().mean()}

    train_network("line", network, compute_losses, config, run)
    return network, len(fractions)


def test_training_resumes_after_the_time_limit_and_converges(tmp_path, monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(loop.time, "monotonic", lambda: next(clock) / 100)
    run = TrainingRun(tmp_path, log=lambda _: None)
    with pytest.raises(TimeLimitError):
        fit_line(replace(run, deadline=0.5))
    network, batch_count = fit_line(run)
    assert 0 < batch_count < CONFIG.steps - 20
    assert (network.weight.item(), network.bias.item()) == pytest.approx((2, -1), abs=0.02)


def test_max_seconds_compresses_the_schedule_also_across_a_resumption(tmp_path, monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(loop.time, "monotonic", lambda: next(clock) / 100)  # a step takes 0.01 s
    run, config = TrainingRun(tmp_path, log=lambda _: None), replace(CONFIG, steps=10**6, max_seconds=2)
    with pytest.raises(TimeLimitError):
        fit_line(replace(run, deadline=2), config)
    network, batch_count = fit_line(run, config)
    assert batch_count == pytest.approx(100, abs=12)
    assert (network.weight.item(), network.bias.item()) == pytest.approx((2, -1), abs=0.02)
    assert fit_line(run, config)[1] == 0


@pytest.mark.parametrize("path", sorted(CONFIG_DIRECTORY.glob("*.toml")), ids=lambda path: path.stem)
def test_a_shipped_config_trains_all_of_its_steps_however_long_they_take(path):
    assert not any(network.max_seconds for network in read_config(path).networks.values())


def test_a_complete_checkpoint_is_loaded_and_not_trained_again(tmp_path):
    run = TrainingRun(tmp_path, log=lambda _: None)
    (first, _), (second, batch_count) = fit_line(run), fit_line(run)
    assert batch_count == 0
    assert second.weight == first.weight


def test_a_config_with_an_unknown_key_is_rejected(tmp_path):
    (tmp_path / "config.toml").write_text('kind = "nodes"\nname = "a"\n[networks.detector]\nstep = 1\n')
    with pytest.raises(InputError, match="step"):
        read_config(tmp_path / "config.toml")
