"""From trained node networks to a calibrated model file."""

from dataclasses import replace
from pathlib import Path

from lesioncad.models.card import ModelCard
from lesioncad.models.file import ModelFile, load_model, save_model
from lesioncad.models.manifest import Manifest
from lesioncad.nodes.model import NodeModel
from lesioncad.nodes.paper import PaperModel
from lesioncad.training import froc
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun
from lesioncad.training.nodes.calibration import (
    CLICK_FEATURES,
    DETECTION_FEATURES,
    fit_weights,
    match_detections,
    predict_scans,
)
from lesioncad.training.nodes.data.shard_format import list_scan_paths, read_points
from lesioncad.training.nodes.export import export_node_network
from lesioncad.training.nodes.paper import can_fit_paper_model, fit_paper_model
from lesioncad.training.nodes.specs import describe_networks
from lesioncad.training.nodes.train import load_trained_network, read_base_model
from lesioncad.training.provenance import describe_run
from lesioncad.training.shards import compute_data_checksum, read_shard, read_shard_metadata, write_shard

_MIN_VALIDATION_PATIENTS = 5
_REPORTED_FALSE_POSITIVE_RATES = (0.5, 1, 3)


def build_model(config: TrainingConfig, shard_directory: Path, run: TrainingRun, output_path: Path) -> None:
    """Export the networks from their complete checkpoints, fit the paper's stages, calibrate, and write the model.

    A stage that has too few fully annotated patients keeps the values of the base model, or of the shipped one.
    """
    specs = describe_networks(base_file := read_base_model(config))
    base = base_file or load_model("nodes", None, replace)
    arrays = {name: export_node_network(load_trained_network(name, config, run), spec) for name, spec in specs.items()}
    if config.options.get("paper_patient_count") != 0 and can_fit_paper_model(shard_directory):
        paper_model, paper_threshold = load_or_fit_paper_model(config, shard_directory, run)
    else:
        base_model = NodeModel.from_file(base)
        paper_model, paper_threshold = base_model.paper, base_model.paper_threshold
    thresholds = {
        "min_peak_probability": config.options.get(
            "min_peak_probability", base.manifest.thresholds["min_peak_probability"]
        ),
        "paper": paper_threshold,
    }
    paths = {split: list_scan_paths(shard_directory, split) for split in ("train", "validation")}
    patient_count = len({read_shard_metadata(path)["patient"] for path in paths["train"]})
    description = config.options.get("description", "Trained on {patient_count} patients.")
    card = ModelCard(
        "nodes",
        config.name,
        description.replace("{patient_count}", str(patient_count)),
        base.card.threshold,
        config.attributions,
        settings=describe_run(config, [*paths["train"], *paths["validation"], shard_directory / "points.npz"]),
    )
    parameters = dict(base.manifest.parameters)
    if "screening_weights" in config.options:
        parameters["screening_weights"] = config.options["screening_weights"]
    model = ModelFile(card, Manifest(specs, thresholds, parameters), arrays | paper_model.to_arrays())
    validation_paths = [path for path in paths["validation"] if read_shard_metadata(path)["is_fully_annotated"]]
    if len({read_shard_metadata(path)["patient"] for path in validation_paths}) >= _MIN_VALIDATION_PATIENTS:
        run.log("Calibrating")
        model = _calibrate_model(model, validation_paths, shard_directory, config.options.get("false_positive_rate", 3))
    save_model(output_path, model)


def load_or_fit_paper_model(
    config: TrainingConfig, shard_directory: Path, run: TrainingRun
) -> tuple[PaperModel, float]:
    """Return `fit_paper_model`. It takes minutes on the CPU, so it has a checkpoint for each set of shards."""
    checksum = compute_data_checksum(shard_directory.rglob("*.npz"))
    path = run.checkpoint_directory / f"paper-{checksum[-12:]}.npz"
    if not path.exists():
        run.log("Fitting the paper's method")
        model, threshold = fit_paper_model(config, shard_directory)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_shard(path, {"threshold": threshold}, model.to_arrays())
    metadata, arrays = read_shard(path)
    return PaperModel.from_arrays(arrays), metadata["threshold"]


def _calibrate_model(
    model: ModelFile, paths: list[Path], shard_directory: Path, false_positive_rate: float
) -> ModelFile:
    predictions = list(predict_scans(NodeModel.from_file(model), paths, read_points(shard_directory)))
    weights = fit_weights(predictions, DETECTION_FEATURES, is_any_size=False)
    parameters = {"detection_weights": weights, "click_weights": fit_weights(predictions, CLICK_FEATURES, True)}
    real = [match_detections(prediction, weights) for prediction in predictions if not prediction.simulated_count]
    simulated = [match_detections(prediction, weights) for prediction in predictions if prediction.simulated_count]
    threshold = froc.find_threshold(real, false_positive_rate)
    metrics = {
        f"validation_{name}_nodes": {
            "scan_count": len(scans),
            "node_count": node_count,
            "sensitivity_at_false_positives": froc.summarize_sensitivity(scans, _REPORTED_FALSE_POSITIVE_RATES),
        }
        for name, scans in (("real", real), ("simulated", simulated))
        if (node_count := sum(len(scan.lesion_scores) for scan in scans))
    }
    card = replace(
        model.card,
        threshold=threshold,
        false_positive_rates=froc.tabulate_false_positives(real, threshold),
        metrics=metrics,
    )
    return ModelFile(card, replace(model.manifest, parameters=model.manifest.parameters | parameters), model.arrays)
