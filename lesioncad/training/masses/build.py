"""From trained mass networks to a calibrated model file with its card."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from lesioncad.mammo.masses.model import Calibration, MassModel
from lesioncad.models.card import ModelCard
from lesioncad.models.file import save_model
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun
from lesioncad.training.mammo.base_model import read_base_model
from lesioncad.training.mammo.calibration import choose_threshold, fit_platt_scaling, fit_suspicion_weights
from lesioncad.training.mammo.metrics import compute_metrics, group_by_dataset
from lesioncad.training.mammo.shard_images import list_shards
from lesioncad.training.masses.export import export_model
from lesioncad.training.masses.initialization import has_current_detector, read_pretrained_attributions
from lesioncad.training.masses.validation import ShardPrediction, predict_shard
from lesioncad.training.provenance import describe_run
from lesioncad.training.shards import read_shard_metadata

_MIN_MASSES_TO_RECALIBRATE = 30


def build_model(config: TrainingConfig, shard_directory: Path, run: TrainingRun, output_path: Path) -> None:
    """Export the complete checkpoint in `run`, calibrate it on the validation shards, and write `output_path`."""
    base = read_base_model("masses", shard_directory)
    uncalibrated = export_model(config, run, base)
    model = MassModel.from_file(uncalibrated)
    training_paths, validation_paths = (list_shards(shard_directory, split) for split in ("training", "validation"))
    selected_paths = [path for path in validation_paths if _is_calibration_image(read_shard_metadata(path), config)]
    run.log(f"Calibrating on {len(selected_paths)} validation images")
    predictions = [predict_shard(model, path) for path in selected_paths]
    calibration = fit_calibration(predictions, model.calibration)
    results = [prediction.match_candidates(calibration)[0] for prediction in predictions]
    threshold, false_positive_rates = choose_threshold(results, **config.options["false_positives"])
    mass_count = sum(len(prediction.metadata["masses"]) for prediction in predictions)
    if base and has_current_detector(base) and mass_count < _MIN_MASSES_TO_RECALIBRATE:
        calibration = Calibration(**base.manifest.parameters["calibration"])
        results = [prediction.match_candidates(calibration)[0] for prediction in predictions]
        threshold, false_positive_rates = base.card.threshold, base.card.false_positive_rates

    training = [read_shard_metadata(path) for path in training_paths]
    counts = f"{sum(len(image['masses']) for image in training):,} marked masses in {len(training):,} mammograms"
    inherited_datasets = base.card.settings.get("datasets", []) if base else []
    inherited_attributions = base.card.attributions if base else read_pretrained_attributions(shard_directory)
    metrics = {
        f"{dataset}, validation": compute_metrics(group, threshold) | _compute_density_metrics(predictions, dataset)
        for dataset, group in group_by_dataset(results).items()
    }
    datasets = sorted({*(image["dataset"] for image in training), *inherited_datasets})
    card = ModelCard(
        "masses",
        config.name,
        f"The mass model was {'fine-tuned' if base else 'trained'} on {counts}.",
        threshold,
        list(dict.fromkeys([*config.attributions, *inherited_attributions])),
        false_positive_rates,
        metrics,
        describe_run(config, [*training_paths, *validation_paths])
        | {"datasets": datasets, "base_model": base and base.card.name},
    )
    parameters = uncalibrated.manifest.parameters | {"calibration": asdict(calibration)}
    save_model(
        output_path, replace(uncalibrated, card=card, manifest=replace(uncalibrated.manifest, parameters=parameters))
    )


def _is_calibration_image(metadata: dict[str, Any], config: TrainingConfig) -> bool:
    return metadata["is_normal"] or metadata["dataset"] not in config.options.get("calibrate_on_normals_only", ())


def fit_calibration(predictions: Sequence[ShardPrediction], identity: Calibration) -> Calibration:
    results, matches = zip(*(prediction.match_candidates(identity) for prediction in predictions), strict=True)
    slope, intercept = fit_platt_scaling([result.detections for result in results])
    labeled = [match for image_matches in matches for match in image_matches]
    features = [[candidate.malignancy_logit, candidate.segmentation.malignancy_logit] for candidate, _ in labeled]
    weights = fit_suspicion_weights(features, [is_malignant for _, is_malignant in labeled])
    return replace(identity, slope=slope, intercept=intercept, suspicion_weights=weights)


def _compute_density_metrics(predictions: Sequence[ShardPrediction], dataset: str) -> dict[str, Any]:
    """Return the agreement with the annotated density, in four categories and as dense (C, D) or not."""
    labeled = [p for p in predictions if p.metadata["dataset"] == dataset and p.metadata["density"] is not None]
    if not labeled:
        return {}
    truth = np.array([prediction.metadata["density"] for prediction in labeled])
    probabilities = np.array([prediction.assessment.density_probabilities for prediction in labeled])
    agreement = {
        "category": (probabilities.argmax(1) == truth).mean(),
        "dense_or_not": ((probabilities[:, 2:].sum(1) > 0.5) == (truth >= 2)).mean(),
    }
    return {"density_agreement": {name: round(float(value), 3) for name, value in agreement.items()}}
