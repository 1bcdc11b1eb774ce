import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lesioncad
from lesioncad.errors import CorruptFileError, InvalidArgumentError, NewerFormatError, UnsupportedInputError
from lesioncad.models.card import ModelCard
from lesioncad.models.file import FORMAT, get_shipped_model_path, read_card
from lesioncad.nodes.model import load_node_model

FORMAT_4_PATH = Path(__file__).with_name("nodes-format-4.npz")


def write_modified_model(directory, source, card=None, **arrays):
    with np.load(source) as stored:
        entries = dict(stored) | arrays
    entries["card"] = json.dumps(json.loads(entries["card"].item()) | (card or {}))
    np.savez(directory / "model.npz", **entries)
    return directory / "model.npz"


@pytest.mark.parametrize("method", ["full", "paper"])
def test_a_format_4_node_model_runs(ct_with_synthetic_nodes, method):
    ct, nodes = ct_with_synthetic_nodes
    box = [np.subtract(nodes[0].ras, 30), np.add(nodes[0].ras, 30)]
    assert lesioncad.detect_nodes(ct, 0, box=box, model=FORMAT_4_PATH, method=method)


def test_a_format_4_node_model_keeps_its_card_and_score_weights(tmp_path):
    model = load_node_model(write_modified_model(tmp_path, FORMAT_4_PATH, score_weights=np.arange(1.0, 8)))
    assert model.card.name == "Format 4 example"
    names = "segmenter", "detector", "views", "size", "station_distance", "classifier", "bias"
    assert model.detection_weights == dict(zip(names, range(1, 8), strict=True))


def test_the_shipped_card_records_its_training():
    card = read_card("nodes")
    assert "simulated" in card.training_description
    assert any("LIDC-IDRI" in attribution for attribution in card.attributions)
    assert card.settings["config"]["networks"].keys() == {"detector", "segmenter", "classifier"}
    assert (len(card.settings["commit"]), len(card.settings["data_checksum"])) == (40, 64)


def test_the_false_positive_rate_is_interpolated_from_the_card():
    card = ModelCard("nodes", "", "", 0.5, false_positive_rates=[[0, 10], [0.5, 2], [1, 0]])
    assert card.estimate_false_positive_rate(0.25) == 6
    assert ModelCard("nodes", "", "", 0.5).estimate_false_positive_rate(0.25) is None


@pytest.mark.parametrize(
    ("card", "arrays", "error"),
    [
        ({"format": FORMAT + 1}, {}, NewerFormatError),
        ({"format": 3}, {}, UnsupportedInputError),
        ({"kind": "masses"}, {}, InvalidArgumentError),
        ({"threshold": 7}, {}, CorruptFileError),
        ({}, {"manifest": np.array("[]")}, CorruptFileError),
        ({}, {"segmenter": np.zeros(9, np.uint8)}, CorruptFileError),
        ({}, {"svm": np.zeros((2, 5))}, CorruptFileError),
        ({}, {"forest_leaf": np.zeros((3, 5), np.float32)}, CorruptFileError),
        ({}, {"fusion": np.full((2, 28), np.nan)}, CorruptFileError),
        ({}, {"svm": np.array([print], object)}, CorruptFileError),
    ],
)
def test_an_invalid_model_is_rejected(tmp_path, card, arrays, error):
    with pytest.raises(error):
        load_node_model(write_modified_model(tmp_path, get_shipped_model_path("nodes"), card, **arrays))


def test_a_network_in_the_wrong_slot_is_rejected(tmp_path):
    with np.load(FORMAT_4_PATH) as stored:
        path = write_modified_model(tmp_path, FORMAT_4_PATH, finder=stored["judge"], judge=stored["finder"])
    with pytest.raises(CorruptFileError):
        load_node_model(path)


def test_an_array_header_larger_than_its_data_is_rejected(tmp_path):
    path = write_modified_model(tmp_path, FORMAT_4_PATH)
    with zipfile.ZipFile(path, "a") as archive, archive.open("extra.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, {"descr": "<f8", "fortran_order": False, "shape": (10**13,)})
    with pytest.raises(CorruptFileError):
        load_node_model(path)


@pytest.mark.parametrize("length", [0, 3, 1000, -100])
def test_a_truncated_model_is_rejected(tmp_path, length):
    (tmp_path / "truncated.npz").write_bytes(FORMAT_4_PATH.read_bytes()[:length])
    with pytest.raises(CorruptFileError):
        load_node_model(tmp_path / "truncated.npz")
