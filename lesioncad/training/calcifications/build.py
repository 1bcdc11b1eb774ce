"""From a trained region network to a calibrated model file with its card."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit

from lesioncad.errors import InputError
from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast, find_breast
from lesioncad.mammo.calcifications.cluster import Cluster
from lesioncad.mammo.calcifications.model import CalcificationModel
from lesioncad.models.card import ModelCard
from lesioncad.models.file import ModelFile, save_model
from lesioncad.models.manifest import Manifest, NetworkSpec
from lesioncad.training import froc
from lesioncad.training.calcifications import network as architecture
from lesioncad.training.calcifications.train import NETWORK_NAME
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun, load_trained_weights
from lesioncad.training.mammo import metrics
from lesioncad.training.mammo.base_model import read_base_model
from lesioncad.training.mammo.calibration import choose_threshold, fit_platt_scaling, fit_suspicion_weights
from lesioncad.training.mammo.shard_images import list_shards
from lesioncad.training.onnx_export import export_network
from lesioncad.training.provenance import describe_run
from lesioncad.training.shards import read_shard, read_shard_metadata


@dataclass(frozen=True, eq=False)
class ShardPrediction:
    metadata: dict[str, Any]
    clusters: list[Cluster]
    points: np.ndarray  # (clusters, 2): where each is marked, as (x, y) in the shard's image

    def match_clusters(self, calibration: Sequence[float] = (1, 0)) -> metrics.ImageResult:
        """Score the clusters against the regions. `calibration` is a slope and an intercept for the scores' logits."""
        regions, (slope, intercept) = self.metadata["regions"], calibration
        scores = expit(slope * _compute_logits([cluster.score for cluster in self.clusters]) + intercept).tolist()
        boxes = np.reshape([region["box"] for region in regions], (-1, 4))
        hits = metrics.find_hits(self.points, boxes)
        matches = metrics.match_pathology(hits, scores, [region["is_malignant"] for region in regions])
        return metrics.ImageResult(
            self.metadata["dataset"],
            froc.ImageDetections.from_hits(self.metadata["patient"], scores, hits),
            np.sqrt(((boxes[:, 2:] - boxes[:, :2]) * self.metadata["pixel_mm"]).prod(1)).tolist(),
            self.metadata["is_normal"],
            [metrics.PathologyResult(label, scores[i], self.clusters[i].suspicion or 0) for i, label in matches],
        )


def build_model(config: TrainingConfig, shard_directory: Path, run: TrainingRun, output_path: Path) -> None:
    """Export the complete checkpoint in `run`, calibrate it on the validation shards, and write `output_path`.

    A config without a network keeps the weights of its base model, and sets `options.regions`, `options.contrast` and
    the threshold.
    """
    is_trained, paths = NETWORK_NAME in config.networks, list_shards(shard_directory, "validation")
    file = export_model(config, run) if is_trained else read_base_model("calcifications", shard_directory)
    if file is None:
        raise InputError(f"The config needs either networks.{NETWORK_NAME} or options.base_model.")
    if "regions" in config.options:
        parameters = file.manifest.parameters | {"regions": config.options["regions"]}
        file = replace(file, manifest=replace(file.manifest, parameters=parameters))
    if "contrast" in config.options:
        spec = file.manifest.networks["candidate_classifier"]
        spec = replace(spec, normalization={**spec.normalization, **config.options["contrast"]})
        file = replace(file, manifest=replace(file.manifest, networks={"candidate_classifier": spec}))
    run.log(f"Calibrating on {len(paths)} validation images")
    model = CalcificationModel.from_file(file)
    predictions = [predict_shard(model, path) for path in paths]
    results = [prediction.match_clusters() for prediction in predictions]
    manifest, description = file.manifest, file.card.training_description
    if is_trained:
        manifest = replace(manifest, parameters=_fit_parameters(results))
        results = [prediction.match_clusters(manifest.parameters["calibration"]) for prediction in predictions]
        training_paths = list_shards(shard_directory, "training")
        training, paths = map(read_shard_metadata, training_paths), [*training_paths, *paths]
        count = len({image["patient"] for image in training if any(tile["is_positive"] for tile in image["tiles"])})
        description = f"Calcifications were learned from the marked regions of {count:,} patients and from simulation."
    threshold, false_positive_rates = choose_threshold(results, **config.options["false_positives"])
    card = ModelCard(
        "calcifications",
        config.name,
        description,
        threshold,
        list(dict.fromkeys([*config.attributions, *file.card.attributions])),
        false_positive_rates,
        {
            f"{dataset}, validation": metrics.compute_metrics(group, threshold, "regions")
            for dataset, group in metrics.group_by_dataset(results).items()
        },
        describe_run(config, paths),
    )
    save_model(output_path, ModelFile(card, manifest, file.arrays))


def export_model(config: TrainingConfig, run: TrainingRun) -> ModelFile:
    """Return the complete checkpoint in `run` as a model without calibration."""
    network = architecture.RegionNetwork()
    if not load_trained_weights(NETWORK_NAME, network, config.networks[NETWORK_NAME], run):
        raise InputError("The region network is not fully trained. Run `lesioncad train` again to resume.")
    spec = NetworkSpec(
        inputs={"image": [None, 1, None, None]},
        outputs={name: [None, 1, None, None] for name in ("detection", "extent", "malignancy", "particles")},
        spacing_mm=[architecture.PIXEL_MM] * 2,
        normalization=config.options["normalization"],
        parameters={
            "region_stride": architecture.REGION_STRIDE,
            "particle_stride": architecture.PARTICLE_STRIDE,
            "size_multiple": architecture.SIZE_MULTIPLE,
        },
    )
    identity = {"calibration": [1.0, 0.0], "suspicion_weights": [1.0, 0.0]}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Constant folding", UserWarning)  # of the padding, which ONNX Runtime folds
        arrays = {"regions": export_network(network, torch.zeros(1, 1, 96, 96), free_axes=(0, 2, 3))}
    manifest = Manifest({"regions": spec}, config.options["thresholds"], identity)
    return ModelFile(ModelCard("calcifications", config.name, "", 0), manifest, arrays)


def predict_shard(model: CalcificationModel, path: Path) -> ShardPrediction:
    metadata, arrays = read_shard(path)
    image = Image(arrays["image"][None], np.diag([*metadata["pixel_mm"], 1, 1]))
    breast = create_crop_breast(image) if metadata["is_cropped"] else find_breast(image)
    matrix, clusters = model.detector.find_clusters(image, breast)
    centers = np.reshape([[*cluster.center[::-1], 0, 1] for cluster in clusters], (-1, 4))
    return ShardPrediction(metadata, clusters, (centers @ (image.ras_to_ijk @ matrix).T)[:, :2] + 0.5)


def create_crop_breast(crop: Image) -> Breast:
    """Return a Breast that covers all of `crop`, an image of a region deep inside a breast."""
    mask = crop.with_array(np.ones(crop.array.shape, bool))
    return Breast(mask, "left", crop.with_array(np.full(crop.array.shape, 50, np.float32)), crop)


def _fit_parameters(results: Sequence[metrics.ImageResult]) -> dict[str, list[float]]:
    """Fit the score and the suspicion, from `results` under the identity calibration."""
    entries = [entry for result in results for entry in result.pathology]
    features = _compute_logits([entry.suspicion for entry in entries])[:, None]
    weights = fit_suspicion_weights(features, [entry.is_malignant for entry in entries])
    return {
        "calibration": list(fit_platt_scaling([result.detections for result in results])),
        "suspicion_weights": weights if weights and weights[0] > 0 else [],
    }


def _compute_logits(scores: Sequence[float]) -> np.ndarray:
    return logit(np.clip(scores, 1e-12, 1 - 1e-12))
