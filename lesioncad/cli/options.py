"""Arguments and options that several commands share."""

from math import isfinite
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Each case gets a directory in here.")]
Model = Annotated[Path | None, Option(metavar="FILE", help="A model made by `lesioncad train`.")]
MinScore = Annotated[
    float | None,
    Option(
        min=0, max=1, metavar="S", help="The lowest score to report; 0 gives every candidate. Default: the model's."
    ),
]
Dicom = Annotated[bool, Option("--dicom", help="Also write seg.dcm and sr.dcm.")]
NoScene = Annotated[bool, Option("--no-scene", help="Leave out scene.mrb.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Analyse again. An edited result is kept as NAME-edited.")]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Local processes. Default: one a core, up to 4.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster that sees the same paths.")]


def parse_numbers(text: str, option: str, expected_format: str, allowed_counts: tuple[int, ...]) -> tuple[float, ...]:
    """Parse comma-separated finite numbers, whose count must be in `allowed_counts`."""
    try:
        values = tuple(map(float, text.split(",")))
    except ValueError:
        values = ()
    if len(values) not in allowed_counts or not all(map(isfinite, values)):
        raise BadParameter(f"{text!r} is not {expected_format}.", param_hint=option)
    return values
