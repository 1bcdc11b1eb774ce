"""`lesioncad train nodes` and `lesioncad evaluate nodes`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from lesioncad.cli.console import console, error_console, show_progress_bar
from lesioncad.cli.options import Model, Scheduler, Workers
from lesioncad.cli.training_options import Device, MaxMinutes, check_training_setup, enforce_time_limit
from lesioncad.errors import InputError

if TYPE_CHECKING:
    from lesioncad.training.nodes.datasets.case import CaseSource
    from lesioncad.training.nodes.evaluation.report import EvaluationResult

Datasets = Annotated[
    list[Path],
    Argument(metavar="DATASET...", exists=True, help="NIH, LNQ2023 or nnU-Net folders, plain CTs, or saved scenes."),
]
Region = Annotated[Literal["auto", "mediastinum", "abdomen"], Option(help="The part of each scan to use.")]
Simulate = Annotated[int, Option(min=0, metavar="N", help="Variants of each scan to make with simulated nodes.")]
Seed = Annotated[int, Option(min=0, help="Of the folds, the simulation and the fitting.")]
Steps = Annotated[int | None, Option(min=1, metavar="N", help="Batches for each network. Default: one for each node.")]
Cache = Annotated[
    Path | None,
    Option(metavar="DIR", help="Holds parts of the scans, so that a run can resume. Default: OUTPUT.cache."),
]

_COUNTS = "{enlarged_nodes} enlarged nodes in {scans} scans of {patients} patients"
_INTERVAL = "{value:.3f} ({low:.3f} to {high:.3f})"
_DICE_LABELS = {
    "dice": "A click's mean Dice",
    "center_dice": "  at the center",
    "corrected_dice": "  after three corrective clicks",
}


def train_nodes(
    datasets: Datasets,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL.npz", dir_okay=False, help="The file to write.")],
    region: Region = "auto",
    simulate: Simulate = 0,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="The model to start from. Default: the shipped one.")
    ] = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="One patient in N calibrates and measures the model.")] = 6,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "cpu",
    max_minutes: MaxMinutes = None,
    cache: Cache = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a lymph node model. Run it again to resume after an interruption."""
    check_training_setup(device)
    from lesioncad.training.executor import JobExecutor
    from lesioncad.training.nodes.custom.fine_tuning import FineTuningOptions
    from lesioncad.training.nodes.custom.workflows import train_model
    from lesioncad.training.nodes.datasets.case import CaseOptions

    case_options = CaseOptions(_prepare_output(output, cache, model), region, simulate, seed)
    with enforce_time_limit(max_minutes) as deadline, show_progress_bar() as progress:
        progress(0, "Listing the cases")
        options = FineTuningOptions(case_options, model, folds, steps, device, deadline)
        result = train_model(_find_sources(datasets), output, options, JobExecutor(workers, scheduler, progress))
    if not result.metrics:
        error_console.print(f"There are no figures: they need a held-out node, and {folds} patients (--folds).")
    _print_result(result)
    _print_footer(output, case_options.cache_directory, model)


def evaluate_nodes(
    datasets: Datasets,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", file_okay=False, help="For figures and plots.")],
    model: Model = None,
    folds: Annotated[int | None, Option(min=2, help="Cross-validate training, with the paper's comparisons.")] = None,
    config: Annotated[
        str | None, Option(metavar="FILE|nodes", help="Measure on this config's test patients. DATASET is its data.")
    ] = None,
    paper: Annotated[bool, Option("--paper", help="With --config, also measure the paper's method.")] = False,
    overlays: Annotated[bool, Option("--overlays", help="Draw hits, misses and false positives.")] = False,
    region: Region = "auto",
    simulate: Simulate = 0,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "cpu",
    max_minutes: MaxMinutes = None,
    cache: Cache = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure a model as it is (by default the shipped one), or with --folds, what training on these cases gives."""
    if config and (len(datasets) > 1 or folds or simulate or seed or region != "auto"):
        message = "It takes one DATASET, and no --folds, --region, --simulate or --seed."
        raise BadParameter(message, param_hint="--config")
    check_training_setup(device)
    from lesioncad.training.config import read_config
    from lesioncad.training.executor import JobExecutor
    from lesioncad.training.nodes.custom.fine_tuning import FineTuningOptions
    from lesioncad.training.nodes.custom.workflows import cross_validate, evaluate_model
    from lesioncad.training.nodes.datasets.case import CaseOptions
    from lesioncad.training.nodes.evaluation.public_test_set import evaluate_test_patients

    case_options = CaseOptions(_prepare_output(output, cache, model), region, simulate, seed)
    with enforce_time_limit(max_minutes) as deadline, show_progress_bar() as progress:
        progress(0, "Listing the cases")
        executor = JobExecutor(workers, scheduler, progress)
        if config:
            result = evaluate_test_patients(read_config(config), datasets[0], output, model, paper, executor)
        elif folds:
            options = FineTuningOptions(case_options, model, folds, steps, device, deadline)
            result = cross_validate(_find_sources(datasets), output, options, executor, overlays)
        else:
            result = evaluate_model(_find_sources(datasets), output, model, case_options, executor, overlays)
    _print_result(result)
    _print_footer(output, case_options.cache_directory, model)


def _prepare_output(output: Path, cache: Path | None, model: Path | None) -> Path:
    """Validate `model` and create the parent of `output`, before any long step. Returns the cache directory."""
    from lesioncad.models.file import read_card

    read_card("nodes", model)
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    return (cache or output.with_name(f"{output.name}.cache")).resolve()


def _find_sources(datasets: list[Path]) -> list["CaseSource"]:
    from lesioncad.cli.case import SCENE_INSTALL_HINT
    from lesioncad.cli.scene_libraries import has_scene_extra
    from lesioncad.imaging.case_discovery import reserve_unique_name
    from lesioncad.training.nodes.datasets import find_cases

    sources, scan_paths, names = [], [], set[str]()
    for path in dict.fromkeys(path.resolve() for path in datasets):
        scenes = sorted(path.rglob("*.mrb")) if path.is_dir() else [path] * (path.suffix == ".mrb")
        if not scenes:
            scan_paths.append(path)
        elif not has_scene_extra():
            raise InputError(f"Reading scenes needs slicer-core, so {SCENE_INSTALL_HINT}")
        else:
            from lesioncad.cli.reviewed_cases import list_reviewed_cases

            if path.is_dir():
                error_console.print(
                    f"{path.name} holds scenes, so only those are read. Give any other scans by their own path."
                )
            name_root = (path if path.is_dir() else path.parent).parent  # the command calls every scene "scene.mrb"
            for scene in scenes:
                sources += list_reviewed_cases(scene, reserve_unique_name(str(scene.relative_to(name_root)), names))
    return sources + (find_cases(*scan_paths) if scan_paths else [])


def _print_result(result: "EvaluationResult") -> None:
    for name, reason in result.skipped.items():
        error_console.print(f"Skipped {name}: {reason}")
    for name, metrics in result.metrics.items():
        console.print(name[0].upper() + name[1:] + (": " + _COUNTS.format(**metrics) if "scans" in metrics else ":"))
        if "scans" in metrics:
            _print_detection_metrics(metrics)
        if click := metrics.get("click"):
            for key, label in _DICE_LABELS.items():
                console.print(f"  {label}: " + _INTERVAL.format(**click[key]))
            console.print("  Its median short-axis error: {median_short_axis_error_mm} mm".format(**click))
    for setting, sensitivities in result.comparisons.items():
        console.print(f"{setting}: {_format_sensitivities(sensitivities)}")


def _print_detection_metrics(metrics: dict[str, Any]) -> None:
    if (counts := metrics.get("fully_annotated")) and counts["scans"] < metrics["scans"]:
        console.print(f"  Found in the fully annotated scans ({_COUNTS.format(**counts)}):")
    for rate, sensitivity in metrics.get("sensitivity", {}).items():
        line = "  {value:4.0%} ({low:.0%} to {high:.0%}) at {0} false positives a scan".format(rate, **sensitivity)
        paper = metrics.get("sensitivity_paper_method")
        console.print(line + (f"; the paper's method {paper[rate]['value']:.0%}" if paper else ""))
    if "sensitivity" not in metrics and "overlap" not in metrics:
        console.print("  There is no FROC curve, which needs an enlarged node in a fully annotated scan.")
    if counts := metrics.get("at_default_threshold"):
        rate = counts.get("false_positives_a_scan")
        suffix = "" if rate is None else f", with {rate:g} false positives a scan"
        console.print(f"  At the default threshold: {counts['nodes_found']} found{suffix}")
    for name, overlap in metrics.get("overlap", {}).items():
        console.print("  {0}: {covered_fraction:.0%} of the volume covered, Dice {dice:.3f}".format(name, **overlap))
    if stations := metrics.get("stations"):
        console.print("  Stations: {agreeing} of {compared} agree".format(**stations))
    for name, group in metrics.get("sensitivity_by_group", {}).items():
        console.print(f"  {name} ({group['nodes']} nodes): {_format_sensitivities(group['sensitivity'])}")


def _format_sensitivities(sensitivities: dict[str, dict[str, float]]) -> str:
    return ", ".join(f"{sensitivity['value']:.0%} at {rate}" for rate, sensitivity in sensitivities.items())


def _print_footer(output: Path, cache_directory: Path, model: Path | None) -> None:
    if model:
        console.print(f"If {model.name} was trained on any of these patients, the figures are too high.")
    advice = f" The directory {cache_directory} holds patients' data: delete it when you have finished."
    console.print(f"Wrote {output.resolve()}." + (advice if cache_directory.exists() else ""))
