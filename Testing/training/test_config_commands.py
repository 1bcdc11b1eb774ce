"""`prepare --config` and `train --config`, with stubs in place of each kind's own steps."""

from importlib import import_module

import numpy as np
import pytest
from typer.testing import CliRunner

from lesioncad.cli.app import app
from lesioncad.cli.training_options import TIME_LIMIT_EXIT_CODE
from lesioncad.errors import InputError
from lesioncad.training.loop import TimeLimitError
from lesioncad.training.shards import write_shard

CONFIG = 'kind = "{kind}"\nname = "Test"\n' + "".join(
    f"[networks.{name}]\nsteps = {{steps}}\nbatch_size = 1\nlearning_rate = 0.1\n" for name in ("first", "second")
)


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """The arguments of the calls of the mass model's steps, in a working directory with a config and a shard."""
    calls = []
    for module, name in (("prepare", "prepare_shards"), ("train", "train_networks"), ("build", "build_model")):
        module = import_module(f"lesioncad.training.masses.{module}")
        monkeypatch.setattr(module, name, lambda *arguments, name=name: calls.append((name, *arguments)))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shards").mkdir()
    write_shard(tmp_path / "shards/a.npz", {}, {"values": np.arange(3)})
    (tmp_path / "config.toml").write_text(CONFIG.format(kind="masses", steps=1))
    return calls


def run_command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_prepare_dispatches_on_the_configs_kind(calls):
    assert run_command("prepare --config config.toml . -o new/shards").exit_code == 0
    ((name, config, data_directory, shard_directory),) = calls
    assert (name, config.name, str(data_directory)) == ("prepare_shards", "Test", ".")
    assert shard_directory.is_dir()


@pytest.mark.parametrize("arguments", ["--config config.toml shards", "shards --config=config.toml"])
def test_train_trains_every_network_and_then_builds(calls, arguments):
    assert run_command(f"train {arguments} -o model.npz").exit_code == 0
    assert [(call[0], str(call[-1])) for call in calls] == [
        ("train_networks", "['first', 'second']"),
        ("build_model", "model.npz"),
    ]


def test_one_network_is_trained_without_building(calls):
    assert run_command("train --config config.toml shards -o model.npz --network second").exit_code == 0
    assert [(call[0], call[-1]) for call in calls] == [("train_networks", ["second"])]


def test_checkpoints_are_reused_only_for_the_same_config_and_shards(calls, tmp_path):
    def get_checkpoint_directory():
        run_command("train --config config.toml shards -o model.npz")
        return calls[-1][3].checkpoint_directory

    first, repeated = get_checkpoint_directory(), get_checkpoint_directory()
    (tmp_path / "config.toml").write_text(CONFIG.format(kind="masses", steps=2))
    other_config = get_checkpoint_directory()
    write_shard(tmp_path / "shards/a.npz", {}, {"values": np.arange(4)})
    assert first == repeated
    assert len({first, other_config, get_checkpoint_directory()}) == 3


def test_the_time_limit_has_its_own_exit_code_and_builds_nothing(calls, monkeypatch):
    def reach_time_limit(config, shard_directory, run, names):
        assert np.isfinite(run.deadline)
        raise TimeLimitError("first stopped at step 0 of 1.")

    monkeypatch.setattr("lesioncad.training.masses.train.train_networks", reach_time_limit)
    result = run_command("train --config config.toml shards -o model.npz --max-minutes 0")
    assert (result.exit_code, calls) == (TIME_LIMIT_EXIT_CODE, [])
    assert "same command to resume" in result.output


@pytest.mark.parametrize(("option", "cause"), [("--network third", "only first, second"), ("--device gpu", "GPUs")])
def test_an_unknown_network_or_device_is_rejected(calls, option, cause):
    result = run_command(f"train --config config.toml shards -o model.npz {option}")
    assert (result.exit_code, calls) == (2, [])
    assert cause in result.output


def test_an_unknown_kind_and_unusable_shards_are_rejected(calls, tmp_path):
    (tmp_path / "other.toml").write_text(CONFIG.format(kind="os", steps=1))
    with pytest.raises(InputError, match="kind is 'os'"):
        run_command("train --config other.toml shards -o model.npz")
    (tmp_path / "shards/a.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match="corrupt"):
        run_command("train --config config.toml shards -o model.npz")
    (tmp_path / "shards/a.npz").unlink()
    with pytest.raises(InputError, match="has no shards"):
        run_command("train --config config.toml shards -o model.npz")
