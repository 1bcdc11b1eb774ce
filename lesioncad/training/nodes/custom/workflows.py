"""From cases to files: training, evaluation of a model, and cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lesioncad.errors import InputError
from lesioncad.models.card import ModelCard
from lesioncad.models.file import ModelFile, load_model, read_card, save_model
from lesioncad.nodes.paper import PaperModel
from lesioncad.training import froc
from lesioncad.training.executor import JobExecutor
from lesioncad.training.loop import TrainingRun
from lesioncad.training.nodes.custom.case_shards import PreparedCase, create_no_nodes_error, map_cases, prepare_cases
from lesioncad.training.nodes.custom.fine_tuning import (
    FineTunedModel,
    FineTuningOptions,
    fine_tune_model,
    split_into_folds,
)
from lesioncad.training.nodes.datasets.case import CaseOptions, CaseSource
from lesioncad.training.nodes.evaluation.case_evaluation import CaseEvaluator, RecordsByOrigin, merge_records
from lesioncad.training.nodes.evaluation.metrics import (
    FALSE_POSITIVE_RATES,
    compute_metrics,
    select_countable,
    to_froc_inputs,
)
from lesioncad.training.nodes.evaluation.report import (
    ORIGIN_NAMES,
    EvaluationResult,
    write_froc_plot,
    write_froc_plots,
    write_metrics,
)
from lesioncad.training.nodes.paper import can_fit_paper_model
from lesioncad.training.nodes.paper.comparisons import fit_settings
from lesioncad.training.nodes.paper.fitting import fit_first_stage
from lesioncad.training.nodes.paper.svm_plot import plot_svm_weights


def train_model(
    sources: Sequence[CaseSource], output_path: Path, options: FineTuningOptions, executor: JobExecutor
) -> EvaluationResult:
    """Fine-tune on all folds but the first, which calibrates the model and gives its card's metrics.

    With fewer patients than folds, none is held out and there are no metrics.
    """
    cases, skipped = prepare_cases(sources, options.cases, executor)
    folds = split_into_folds(cases, options.fold_count, options.cases.seed)
    validation = folds[0] if len(folds) == options.fold_count and _has_nodes(cases, folds[0], options) else []
    train = [case for case in cases if case not in validation]
    model = fine_tune_model(train, validation, options, _create_run(options, executor))
    results = _evaluate_cases(CaseEvaluator(model.path, options.cases), validation, executor, skipped)
    model_file, base_card = _read_model_file(model.path), read_card("nodes", options.base_model)
    metrics = _compute_origin_metrics(merge_records(results), model_file.card.threshold)
    config = model_file.card.settings["config"]
    # The base model's path can name a user or a patient.
    config = config | {"name": output_path.stem, "options": config["options"] | {"base_model": base_card.name}}
    settings = {"folds": options.fold_count, "seed": options.cases.seed, "simulate": options.cases.variant_count}
    card = replace(
        model_file.card,
        name=output_path.stem,
        training_description=_describe_training(train, base_card),
        metrics=metrics,
        settings=model_file.card.settings | settings | {"config": config},
    )
    save_model(output_path, replace(model_file, card=card))
    return EvaluationResult(metrics, skipped)


def evaluate_model(
    sources: Sequence[CaseSource],
    output_directory: Path,
    model: Path | None,
    options: CaseOptions,
    executor: JobExecutor,
    has_overlays: bool = False,
) -> EvaluationResult:
    """Measure the model file at `model`, or the shipped model, as it is."""
    card = read_card("nodes", model)
    evaluator = CaseEvaluator(model, options, overlay_directory=output_directory / "overlays" if has_overlays else None)
    results, skipped = map_cases("Evaluating the scans", evaluator, sources, options, executor)
    if not (records := merge_records(results)):
        raise create_no_nodes_error(skipped)
    result = EvaluationResult(_compute_origin_metrics(records, card.threshold), skipped)
    _write_outputs(output_directory, result, records, {}, model, {"model": card.name, "region": options.region})
    return result


def cross_validate(
    sources: Sequence[CaseSource],
    output_directory: Path,
    options: FineTuningOptions,
    executor: JobExecutor,
    has_overlays: bool = False,
) -> EvaluationResult:
    """Measure fine-tuning on each held-out fold, beside the paper's method and its settings.

    The folds keep the base model's calibration, so nothing is fitted on a held-out patient and the scores pool.
    """
    cases, skipped = prepare_cases(sources, options.cases, executor)
    folds = split_into_folds(cases, options.fold_count, options.cases.seed)
    if not (folds := [fold for fold in folds if _has_nodes(cases, fold, options)]):
        raise InputError(
            "Cross-validation needs marked nodes in at least two patients, and DICOM scans of one patient ID are one. "
            "Add cases, or omit --folds."
        )
    run = _create_run(options, executor)
    models = [fine_tune_model([case for case in cases if case not in fold], [], options, run) for fold in folds]
    has_comparisons = all(can_fit_paper_model(model.shard_directory) for model in models)
    overlay_directory, results = output_directory / "overlays" if has_overlays else None, []
    for fold, model in zip(folds, models, strict=True):
        evaluator = CaseEvaluator(model.path, options.cases, overlay_directory=overlay_directory)
        evaluator = _add_paper_settings(evaluator, model, executor) if has_comparisons else evaluator
        results += _evaluate_cases(evaluator, fold, executor, skipped)
    if not (records := merge_records(results)):
        raise create_no_nodes_error(skipped)
    countable = next(filter(None, (select_countable(records.get(origin, [])) for origin in ORIGIN_NAMES)), [])
    settings = [name for name in countable[0]["detections"] if name not in ("full", "paper")] if countable else []
    curves = {setting: to_froc_inputs(countable, setting) for setting in settings}
    comparisons = {
        setting: froc.summarize_sensitivity(scans, FALSE_POSITIVE_RATES) for setting, scans in curves.items()
    }
    result = EvaluationResult(_compute_origin_metrics(records), skipped, comparisons)
    subject = {"folds": len(folds), "region": options.cases.region}
    _write_outputs(output_directory, result, records, curves, models[0].path, subject)
    return result


def _has_nodes(cases: Sequence[PreparedCase], held_out: Sequence[PreparedCase], options: FineTuningOptions) -> bool:
    """Return whether `cases` without `held_out` have a real or simulated node to train on."""
    return any(case.node_count or options.cases.variant_count for case in cases if case not in held_out)


def _create_run(options: FineTuningOptions, executor: JobExecutor) -> TrainingRun:
    return TrainingRun(
        options.cases.cache_directory, options.device, options.deadline, lambda line: executor.progress(0, line)
    )


def _add_paper_settings(evaluator: CaseEvaluator, model: FineTunedModel, executor: JobExecutor) -> CaseEvaluator:
    executor.progress(0, "Fitting the settings of the paper's method")
    first_stage = fit_first_stage(model.config, model.shard_directory)
    return replace(evaluator, paper_settings=(first_stage.forest, fit_settings(first_stage.view_samples)))


def _evaluate_cases(
    evaluator: CaseEvaluator, cases: Sequence[PreparedCase], executor: JobExecutor, skipped: dict[str, str]
) -> list[RecordsByOrigin]:
    """Adds the cases that fail to `skipped`."""
    sources = [case.source for case in cases]
    results, failures = map_cases("Evaluating the held-out patients", evaluator, sources, evaluator.options, executor)
    skipped.update(failures)
    return results


def _compute_origin_metrics(records: RecordsByOrigin, threshold: float | None = None) -> dict[str, Any]:
    return {
        name: compute_metrics(records[origin], threshold) for origin, name in ORIGIN_NAMES.items() if origin in records
    }


def _write_outputs(
    output_directory: Path,
    result: EvaluationResult,
    records: RecordsByOrigin,
    setting_curves: dict[str, list[froc.ImageDetections]],
    model: Path | None,
    subject: dict[str, Any],
) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    write_froc_plots(output_directory, records)
    write_froc_plot(output_directory / "froc-paper-settings.png", setting_curves, "The paper's settings")
    paper_model = PaperModel.from_arrays(_read_model_file(model).arrays)
    plot_svm_weights(output_directory / "svm-weights.png", paper_model.view_classifier)
    write_metrics(output_directory, result, subject)


def _read_model_file(path: Path | None) -> ModelFile:
    return load_model("nodes", path, lambda model_file: model_file)


def _describe_training(cases: Sequence[PreparedCase], base_card: ModelCard) -> str:
    """The base model's description is included, because its limitations still apply."""
    node_count, patient_count = sum(case.node_count for case in cases), len({case.source.patient for case in cases})
    nodes = f"{node_count} marked nodes" if node_count else "simulated nodes"
    return (
        f"Trained on {nodes} in CTs of {patient_count} patient{'s' * (patient_count > 1)}, "
        f"starting from the model {base_card.name!r}: {base_card.training_description}"
    )
