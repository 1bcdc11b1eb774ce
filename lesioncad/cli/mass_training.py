"""`lesioncad train masses` and `lesioncad evaluate masses`."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from lesioncad.cli.console import console, error_console, show_progress_bar
from lesioncad.cli.options import Model, Scheduler, Workers
from lesioncad.errors import InputError

if TYPE_CHECKING:
    from lesioncad.training.mammo.dataset import CaseFiles

Datasets = Annotated[list[Path], Argument(metavar="DATASET...", help="Directories that hold images/ and masks/.")]
PixelSize = Annotated[float | None, Option(metavar="MM", help="The pixel size of images that images.csv leaves out.")]


def train_masses(
    datasets: Datasets,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL.npz", help="The model file to write.")],
    pixel_mm: PixelSize = None,
    steps: Annotated[int, Option(min=1, help="The number of batches.")] = 7000,
    seed: Annotated[int, Option(min=0, help="Of the initial weights and the sampling.")] = 0,
    pretrained: Annotated[bool, Option(help="Start from ImageNet weights (a download of 36 MB).")] = True,
    model: Annotated[
        Path | None, Option(metavar="FILE|shipped", help="A model to fine-tune, in place of ImageNet's weights.")
    ] = None,
    credit: Annotated[list[str] | None, Option(metavar="TEXT", help="A source and its licence, for the card.")] = None,
    device: Annotated[str, Option(metavar="cpu|cuda", help="Where PyTorch trains.")] = "cpu",
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a mass model on mammograms and their masks. Run it again to resume after an interruption."""
    if not all(map(find_spec, ("torch", "timm", "onnx", "safetensors", "huggingface_hub"))):
        raise InputError('Training needs PyTorch. Run pip install ".[train]" in LesionCAD\'s directory.')
    if output.is_dir():
        raise InputError(f"{output} is a directory. Give -o the name of a model file, such as masses.npz.")
    cases = _find_named_cases(datasets, pixel_mm)
    from lesioncad.models.file import get_shipped_model_path, read_card
    from lesioncad.training.mammo.case_executor import CaseExecutor
    from lesioncad.training.masses.custom_training import train_custom_model

    with show_progress_bar() as progress:
        executor = CaseExecutor(workers, scheduler, progress)
        train_custom_model(
            cases,
            output,
            executor,
            steps=steps,
            seed=seed,
            use_pretrained=pretrained,
            base_model=get_shipped_model_path("masses") if model == Path("shipped") else model,
            attributions=credit or (),
            device=device,
            log=lambda line: progress(0, line),
        )
    _print_results({"figures": read_card("masses", output).metrics, "skipped": executor.skipped}, output)


def evaluate_masses(
    datasets: Datasets,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="For evaluation.json and froc.png.")],
    model: Model = None,
    method: Annotated[
        Literal["learned", "chaos", "distance"], Option(help="The model, or the paper's rules alone.")
    ] = "learned",
    pixel_mm: PixelSize = None,
    exclude: Annotated[list[str] | None, Option(metavar="PATIENT", help="A patient to leave out.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure detection and click outlines. Of a data set with images/test/, only that split is used."""
    from lesioncad.training.mammo.case_executor import CaseExecutor
    from lesioncad.training.masses.evaluation import evaluate_datasets

    cases = _find_named_cases(datasets, pixel_mm)
    if unknown := set(exclude or ()) - {case.patient for case in cases}:
        raise InputError(f"There is no patient {min(unknown)}. Patients here have names like {cases[0].patient}.")
    with show_progress_bar() as progress:
        executor = CaseExecutor(workers, scheduler, progress)
        result = evaluate_datasets(cases, output, executor, model=model, method=method, excluded_patients=exclude or ())
    for dataset in result["also_trained_on"]:
        error_console.print(f"The model was trained on a data set named {dataset}, so its figures there are too good.")
    _print_results(result, output)


def _find_named_cases(datasets: list[Path], pixel_mm: float | None) -> list["CaseFiles"]:
    from lesioncad.imaging.case_discovery import reserve_unique_name
    from lesioncad.training.mammo.dataset import find_cases

    used_names: set[str] = set()
    names = {path: reserve_unique_name(path.name, used_names) for path in dict.fromkeys(map(Path.resolve, datasets))}
    return [replace(case, dataset=name) for path, name in names.items() for case in find_cases(path, pixel_mm)]


def _print_results(result: dict[str, Any], output: Path) -> None:
    for case, reason in result["skipped"].items():
        error_console.print(f"Skipped {case}: {reason}")
    for name, figures in result["figures"].items():
        console.print("{0}: {masses} masses in {images} images of {patients} patients".format(name, **figures))
        for rate, sensitivity in figures.get("sensitivity_at_false_marks", {}).items():
            console.print(
                "  {value:4.0%} ({low:.0%} to {high:.0%}) at {0} false positives an image".format(rate, **sensitivity)
            )
        for position, key in (("in the middle", "click_dice"), ("half way to the rim", "moved_click_dice")):
            if key in figures:
                line = "  A click's mean Dice: {value:.3f} ({low:.3f} to {high:.3f}) {0}"
                console.print(line.format(position, **figures[key]))
    console.print(f"Wrote {output}")
