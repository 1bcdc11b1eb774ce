import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

from lesioncad.cli.app import app
from lesioncad.models.file import load_model, read_card
from lesioncad.training.mammo.base_model import copy_base_model
from lesioncad.training.masses.initialization import load_initial_weights
from lesioncad.training.masses.networks import MassNetworks
from lesioncad.training.onnx_export import read_initializers
from Testing.training.mammo.phantom_datasets import MASS, write_case


def run_command(*arguments):
    result = CliRunner().invoke(
        app, [*map(str, arguments), "--pixel-mm", "0.5", "--workers", "1"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.output


def read_metrics(directory):
    return json.loads((directory / "evaluation.json").read_text())["figures"]


def test_trained_model_can_be_evaluated_and_invalid_cases_are_named(dataset, tmp_path):
    for patient in ("ann", "bea"):
        (dataset / "masks" / f"{patient}_MLO.png").unlink()
    model = tmp_path / "models" / "custom.npz"
    output = run_command("train", "masses", dataset, "-o", model, "--steps", 1, "--no-pretrained", "--credit", "CC0")
    assert "Skipped set/ann_MLO.png" in output and "Skipped set/bea_MLO.png" in output
    card = read_card("masses", model)
    assert card.attributions == ["CC0"] and card.metrics["set, validation"]["images"] == 1
    assert list(model.parent.iterdir()) == [model]
    assert "1 masses in 1 images" in run_command(
        "evaluate", "masses", dataset, "--model", model, "-o", tmp_path / "out"
    )


def test_fine_tuning_starts_from_shipped_weights_and_keeps_calibration(dataset, tmp_path):
    model = tmp_path / "custom.npz"
    output = run_command("train", "masses", dataset, "-o", model, "--steps", 1, "--model", "shipped")
    assert "100% (0% to 100%) at 0.25" in output
    card, shipped = read_card("masses", model), read_card("masses")
    assert (card.attributions, card.threshold) == (
        shipped.attributions,
        shipped.threshold,
    )  # two masses cannot set a threshold
    assert set(card.settings["datasets"]) == {"set", *shipped.settings["datasets"]}
    before, after = (
        read_initializers(load_model("masses", path, vars)["arrays"]["detector"]) for path in (None, model)
    )
    assert 0 < (after["head.weight"] - before["head.weight"]).abs().max() < 0.01


def test_format_4_model_initializes_backbones(tmp_path):
    bias = np.arange(64, dtype=np.float32)
    graph = onnx.helper.make_graph([], "old", [], [], [onnx.numpy_helper.from_array(bias, "trunk.stem.0.bias")])
    network = np.frombuffer(onnx.helper.make_model(graph).SerializeToString(), np.uint8)
    with np.load(Path(__file__).parents[2] / "models" / "masses-format-4.npz") as stored:
        np.savez(tmp_path / "old.npz", **dict(stored) | {"detector": network, "outliner": network})
    copy_base_model("masses", tmp_path / "old.npz", tmp_path)
    load_initial_weights(networks := MassNetworks(), tmp_path)
    assert networks.segmenter.backbone.stem[0].bias.tolist() == pytest.approx(bias)


def test_data_sets_of_one_name_stay_separate_and_directories_are_redacted(dataset, tmp_path):
    other = tmp_path / "Doe Jane" / "set"
    write_case(other, "dot.png")
    (other / "truth.csv").write_text("file,kind,column,row,radius_px\nimages/dot.png,CIRC,40,80,12\ngone.png,NORM\n")
    run_command("evaluate", "masses", dataset, other, "-o", tmp_path / "out")
    assert {name: entry["images"] for name, entry in read_metrics(tmp_path / "out").items()} == {"set": 1, "set-2": 1}
    text = (tmp_path / "out" / "evaluation.json").read_text()
    assert "gone.png" in text and "Doe Jane" not in text


def test_evaluation_uses_test_split_without_excluded_patients(dataset, tmp_path):
    write_case(dataset, "test/dot_CC.png", np.roll(MASS, 40, 0))
    write_case(dataset, "test/eve_CC.png")
    run_command("evaluate", "masses", dataset, "-o", tmp_path / "out", "--exclude", "eve")
    metrics = read_metrics(tmp_path / "out")["set"]
    assert (metrics["images"], metrics["sensitivity_at_false_marks"]["0.5"]["value"]) == (2, 0.5)
    assert metrics["click_dice"]["high"] > 0.85
    assert (tmp_path / "out" / "froc.png").is_file()
