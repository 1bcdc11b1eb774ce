"""Users' training and evaluation from end to end, on a slab of the sample CT and with very few steps."""

import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from shutil import copyfile

import numpy as np
import pytest
from typer.testing import CliRunner

from lesioncad import Image, InputError, detect_nodes
from lesioncad.cli.app import app
from lesioncad.cli.training_options import TIME_LIMIT_EXIT_CODE
from lesioncad.imaging.masks import compute_dice
from lesioncad.models.file import get_shipped_model_path, load_model, read_card
from lesioncad.training.executor import JobExecutor
from lesioncad.training.nodes.blending_insertion import insert_demo_nodes
from lesioncad.training.nodes.custom import fine_tuning
from lesioncad.training.nodes.custom.case_shards import PreparedCase, prepare_cases
from lesioncad.training.nodes.custom.fine_tuning import FineTuningOptions, create_config, split_into_folds
from lesioncad.training.nodes.custom.workflows import cross_validate, evaluate_model, train_model
from lesioncad.training.nodes.data.shard_format import list_scan_paths, read_scan_shard
from lesioncad.training.nodes.data.shard_scans import to_labeled_scan
from lesioncad.training.nodes.datasets.case import CaseOptions, CaseSource, NodeCase, ReferenceNode
from lesioncad.training.nodes.paper import fitting
from Testing.imaging.writers import save_volume

EXECUTOR = JobExecutor(worker_count=1)

pytestmark = pytest.mark.usefixtures("small_node_batches")


@pytest.fixture(scope="module")
def chest(sample_ct):
    """80 mm of the upper chest, at half the resolution."""
    slab = sample_ct.to_canonical().crop(np.s_[84:116, :, :])
    return Image(slab.array[:, ::2, ::2], slab.ijk_to_ras * [2, 2, 1, 1])


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    return FineTuningOptions(CaseOptions(tmp_path_factory.mktemp("cache")), steps=2)


@cache
def insert_nodes(chest, seed):
    """Each case is loaded several times."""
    return insert_demo_nodes(chest, seed)


def create_case(chest, seed, is_model_mask=False, **fields):
    ct, findings = insert_nodes(chest, seed)
    nodes = [ReferenceNode(np.array(node.ras), node.outline, node.short_axis_mm, is_model_mask) for node in findings]
    return NodeCase(ct, nodes, **fields)


def create_sources(chest, count):
    return [
        CaseSource(f"case{index}", f"patient{index}", partial(create_case, chest, index), str(index), "Our data set")
        for index in range(count)
    ]


def create_prepared_case(patient, node_count=1, is_fully_annotated=True):
    return PreparedCase(CaseSource("", patient, None, ""), Path(), np.zeros((node_count, 6)), is_fully_annotated)


def raise_input_error():
    raise InputError("It is truncated.")


def test_folds_split_by_patient_and_balance_the_fully_annotated_ones():
    cases = [create_prepared_case(str(index % 9), is_fully_annotated=index % 9 < 3) for index in range(18)]
    folds = split_into_folds(cases, 3, seed=0)
    patients = [{case.source.patient for case in fold} for fold in folds]
    assert list(map(len, patients)) == [3, 3, 3] and len(set.union(*patients)) == 9
    assert [sum(case.is_fully_annotated for case in fold) for fold in folds] == [2, 2, 2]


@pytest.mark.parametrize(
    ("patient_count", "steps", "expected"), [(5, None, [2500] * 3), (5, 9000, [9000] * 3), (4, None, [0, 2000, 2000])]
)
def test_steps_have_no_cap_and_the_detector_needs_five_patients(options, patient_count, steps, expected):
    cases = [create_prepared_case(str(index), 500) for index in range(patient_count)]
    networks = create_config(cases, replace(options, steps=steps)).networks
    assert [networks[name].steps for name in ("detector", "segmenter", "classifier")] == expected


def test_a_shard_keeps_its_cases_masks_in_position(chest, options):
    (source,) = create_sources(chest, 1)
    (case,), _ = prepare_cases([source], options.cases, EXECUTOR)
    scan, nodes = to_labeled_scan(read_scan_shard(case.shard_path), case.rows), source.load().nodes
    assert len(nodes) == case.node_count > 1
    for node, annotation in zip(nodes, scan.annotations, strict=False):
        assert annotation.ras == pytest.approx(node.ras, abs=1e-3)
        assert compute_dice(annotation.mask, node.mask) > 0.85


def test_training_skips_a_bad_case_fills_the_card_and_resumes(chest, options, tmp_path, monkeypatch):
    sources = [*create_sources(chest, 6), CaseSource("broken", "patient9", raise_input_error, "broken")]
    result = train_model(sources, tmp_path / "ours.npz", options, EXECUTOR)
    assert result.skipped == {"broken": "It is truncated."}
    card = read_card("nodes", tmp_path / "ours.npz")
    assert "marked nodes in CTs of 5 patients" in card.training_description
    assert "Our data set" in card.attributions
    assert (card.name, card.metrics["real nodes"]["patients"]) == ("ours", 1)
    identifiers = "patient0", "case0", sources[0].patient_hash, str(get_shipped_model_path("nodes").parent)
    assert not [identifier for identifier in identifiers if identifier in repr(card)]
    trained, shipped = (load_model("nodes", path, replace).arrays for path in (tmp_path / "ours.npz", None))
    assert not any(np.array_equal(trained[name], shipped[name]) for name in ("svm", "segmenter"))
    assert detect_nodes(create_case(chest, 7).ct, model=tmp_path / "ours.npz")

    monkeypatch.setattr(fine_tuning, "train_networks", None)
    unreadable_sources = [replace(source, load=raise_input_error) for source in sources]
    assert train_model(unreadable_sources, tmp_path / "again.npz", options, EXECUTOR).metrics == result.metrics


def test_cross_validation_holds_out_each_fold_and_compares_the_papers_settings(chest, options, tmp_path, monkeypatch):
    train_names = []

    def copy_base_model(config, shard_directory, run, output_path):
        assert not list_scan_paths(shard_directory, "validation")
        train_names.append({path.stem for path in list_scan_paths(shard_directory, "train")})
        copyfile(config.options["base_model"], output_path)

    monkeypatch.setattr(fitting, "MIN_PATIENT_COUNT", 2)
    monkeypatch.setattr(fine_tuning, "train_networks", lambda *_: None)
    monkeypatch.setattr(fine_tuning, "build_model", copy_base_model)
    cross_validate(create_sources(chest, 4), tmp_path, replace(options, fold_count=2), EXECUTOR)
    assert list(map(len, train_names)) == [2, 2] and not set.intersection(*train_names)
    expected_names = {"figures.json", "froc-real.png", "froc-paper-settings.png", "svm-weights.png"}
    assert {path.name for path in tmp_path.iterdir()} == expected_names
    contents = json.loads((tmp_path / "figures.json").read_text())
    assert contents["figures"]["real nodes"]["scans"] == 4
    settings = contents["paper_settings"]
    assert {"5x5 cells, max fusion", "9x9 cells, sparse fusion", "5x5, an SVM a region, sparse fusion"} < set(settings)
    assert settings["5x5 cells, mean fusion"]["10"]["value"] > 0.3


def test_a_plain_scan_is_usable_only_with_simulated_nodes(chest, options, tmp_path, monkeypatch):
    sources = [CaseSource("plain", "patient", lambda: NodeCase(chest, [], is_fully_annotated=False), "plain")]
    with pytest.raises(InputError, match="--simulate"):
        evaluate_model(sources, tmp_path, None, options.cases, EXECUTOR)
    monkeypatch.setattr("lesioncad.training.nodes.evaluation.case_evaluation._DEFORMED_PER_BLENDED_VARIANT", 1)
    metrics = evaluate_model(sources, tmp_path, None, replace(options.cases, variant_count=1), EXECUTOR).metrics
    assert list(metrics) == ["simulated nodes", "simulated nodes, second simulator"]
    assert all(group["among_candidates"] > 0.5 for group in metrics.values())
    assert {path.name for path in tmp_path.glob("froc*")} == {"froc-grown.png", "froc-pasted.png"}


def test_a_review_gives_no_false_positives_and_no_click_on_the_models_own_mask(chest, options, tmp_path):
    load = partial(create_case, chest, 1, is_model_mask=True, is_fully_annotated=False)
    result = evaluate_model([CaseSource("review", "patient", load, "review")], tmp_path, None, options.cases, EXECUTOR)
    assert result.metrics["real nodes"]["among_candidates"] > 0.5
    assert not {"click", "sensitivity"} & set(result.metrics["real nodes"])


@pytest.fixture(scope="module")
def nnunet_dataset(chest, tmp_path_factory):
    directory, (ct, nodes) = tmp_path_factory.mktemp("nnunet"), insert_nodes(chest, 1)
    labels = sum(label * node.mask_on(ct) for label, node in enumerate(nodes, 1)).astype(np.uint8)
    save_volume(directory / "imagesTr/a_0000.nii.gz", ct)
    save_volume(directory / "labelsTr/a.nii.gz", ct.with_array(labels))
    return str(directory), nodes


def test_the_command_evaluates_the_shipped_model_on_an_nnunet_data_set(nnunet_dataset, tmp_path):
    (directory, nodes), output_directory = nnunet_dataset, tmp_path / "output"
    output_directory.mkdir()
    (earlier_plot := output_directory / "froc-paper-settings.png").touch()
    result = CliRunner().invoke(app, ["evaluate", "nodes", directory, "-o", str(output_directory), "--overlays"])
    assert result.exit_code == 0, result.output
    assert not earlier_plot.exists() and (output_directory / "overlays/a.png").exists()
    contents = json.loads((output_directory / "figures.json").read_text())
    assert contents["measured"] == {"model": read_card("nodes").name, "region": "auto"}
    metrics = contents["figures"]["real nodes"]
    assert metrics["enlarged_nodes"] == sum(node.short_axis_mm >= 9.5 for node in nodes)
    assert metrics["click"]["dice"]["value"] > 0.5  # misplaced labels would give 0


def test_the_command_stops_at_its_time_limit_and_then_resumes(nnunet_dataset, tmp_path):
    arguments = ["train", "nodes", nnunet_dataset[0], "-o", str(tmp_path / "model.npz"), "--steps", "1"]
    assert CliRunner().invoke(app, [*arguments, "--max-minutes", "0"]).exit_code == TIME_LIMIT_EXIT_CODE
    assert not (tmp_path / "model.npz").exists()
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0 and "no figures" in result.output
    assert read_card("nodes", tmp_path / "model.npz").threshold == read_card("nodes").threshold
