"""The options and checks that all training commands have in common."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Annotated

from typer import BadParameter, Exit, Option

from lesioncad.cli.console import error_console
from lesioncad.errors import InputError

TIME_LIMIT_EXIT_CODE = 75  # EX_TEMPFAIL, so that a job script can run the command again

Device = Annotated[str, Option(metavar="cpu|cuda", help="Where PyTorch trains. cuda:1 is the second GPU.")]
MaxMinutes = Annotated[
    float | None, Option(min=0, metavar="N", help="Stop training after N minutes. The same command resumes.")
]


def check_training_setup(device: str = "cpu") -> None:
    """Raise an error if the `train` extra is not installed, or if PyTorch cannot use `device`."""
    if not all(map(find_spec, ("torch", "timm", "onnx", "liblinear", "sklearn"))):
        raise InputError(
            'This needs PyTorch, timm and LIBLINEAR. Run pip install ".[train]" in LesionCAD\'s directory.'
        )
    if device != "cpu":
        import torch

        gpu_count = torch.cuda.device_count()
        if not gpu_count or device not in ("cuda", *(f"cuda:{index}" for index in range(gpu_count))):
            raise BadParameter(f"{device!r} is not available: PyTorch finds {gpu_count} GPUs.", param_hint="--device")


@contextmanager
def enforce_time_limit(max_minutes: float | None) -> Iterator[float]:
    """Yield the deadline for a `TrainingRun`, and exit with `TIME_LIMIT_EXIT_CODE` if training reaches it."""
    from lesioncad.training.loop import TimeLimitError

    try:
        yield math.inf if max_minutes is None else time.monotonic() + 60 * max_minutes
    except TimeLimitError as error:
        error_console.print(f"The time limit is reached: {error} Run the same command to resume.")
        raise Exit(TIME_LIMIT_EXIT_CODE) from None
