"""The terminal: results on standard output, progress and errors on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as rich_progress
from rich.console import Console
from rich.table import Column

from lesioncad.errors import InputError
from lesioncad.jit_progress import COMPILATION_STEP, report_jit_compilation
from lesioncad.progress import ProgressCallback

# No markup or emoji codes, so that a file name in brackets or colons stays as it is.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
error_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_LOG_INTERVAL_S = 10


def print_error(message: str) -> None:
    error_console.print(f"Error: {message}", style="red")


def format_error(error: Exception) -> str:
    """Return the message that users see for `error`."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        return f"{cause}. Earlier results are unchanged. Check the directory's permissions and the disk's free space."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Close other programs, or use fewer --workers."
    return f"The analysis failed ({type(error).__name__}: {error})"


@contextmanager
def show_progress_bar(reports_compilation: bool = True) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar in a terminal, and otherwise prints a line every `_LOG_INTERVAL_S`.

    `reports_compilation` imports Numba, so a caller that first reads an image uses `report_jit_compilation` itself.
    """
    step_column = rich_progress.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
    columns = (
        rich_progress.SpinnerColumn(),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeElapsedColumn(),
        step_column,
    )
    last_log_time_s, has_logged_compilation = time.monotonic(), False

    def update_progress(fraction: float, step: str) -> None:
        nonlocal last_log_time_s, has_logged_compilation
        bar.update(task, completed=fraction, description=step)
        should_log = (
            not has_logged_compilation
            if step == COMPILATION_STEP
            else time.monotonic() - last_log_time_s > _LOG_INTERVAL_S
        )
        if should_log and not error_console.is_terminal:
            error_console.print(f"{fraction:4.0%} {step}")
            last_log_time_s, has_logged_compilation = (
                time.monotonic(),
                has_logged_compilation or step == COMPILATION_STEP,
            )

    with (
        rich_progress.Progress(
            *columns,
            console=error_console,
            transient=True,
            disable=not error_console.is_terminal,
            redirect_stdout=console.is_terminal,
        ) as bar,
        report_jit_compilation(update_progress) if reports_compilation else nullcontext(update_progress) as progress,
    ):
        task = bar.add_task("Starting", total=1)
        yield progress
