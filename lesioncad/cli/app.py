"""The command's tree. Commands import what they need when they run, so that `--help` is quick."""

from typing import Annotated

import typer

from lesioncad import __version__
from lesioncad.cli.commands import analyze_mammograms, analyze_nodes, gather_scenes, track_baseline
from lesioncad.cli.config_training import CONFIG_COMMAND, TrainGroup, prepare_from_config, train_from_config
from lesioncad.cli.demo import run_demo
from lesioncad.cli.mass_training import evaluate_masses, train_masses
from lesioncad.cli.node_training import evaluate_nodes, train_nodes

# Typer's own tracebacks would print local variables, which can hold patient data.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("nodes", no_args_is_help=True)(analyze_nodes)
app.command("mammo", no_args_is_help=True)(analyze_mammograms)
app.command("follow-up", no_args_is_help=True)(track_baseline)
app.command("gather", no_args_is_help=True)(gather_scenes)
app.command("demo")(run_demo)
app.command("prepare", no_args_is_help=True)(prepare_from_config)

train = typer.Typer(
    cls=TrainGroup, no_args_is_help=True, help="Train a model on annotated images, on saved reviews, or with --config."
)
train.command(CONFIG_COMMAND, no_args_is_help=True)(train_from_config)
train.command("nodes", no_args_is_help=True)(train_nodes)
train.command("masses", no_args_is_help=True)(train_masses)
app.add_typer(train, name="train")

evaluate = typer.Typer(no_args_is_help=True, help="Measure a model's accuracy, or cross-validate its training.")
evaluate.command("nodes", no_args_is_help=True)(evaluate_nodes)
evaluate.command("masses", no_args_is_help=True)(evaluate_masses)
app.add_typer(evaluate, name="evaluate")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"LesionCAD {__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Detect, segment and measure lymph nodes in CT and lesions in mammograms."""
