"""The `lesioncad` command."""

import atexit
import gc
import os
import sys

from lesioncad.errors import InputError


def main() -> None:
    # Garbage collection of the libraries' objects, during import and at exit, would take a fifth of a short run.
    gc.set_threshold(100_000)
    if sys.argv[1:2] != ["train"]:
        # The analysis has its own threads and only small matrices, and idle BLAS threads spin on the same cores.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(_skip_last_collection)
    from lesioncad.cli.app import app
    from lesioncad.cli.console import format_error, print_error

    try:
        app(prog_name="lesioncad")
    except (InputError, OSError) as error:
        print_error(format_error(error))
        sys.exit(1)


def _skip_last_collection() -> None:
    if "torch" not in sys.modules:  # its libraries would report what is left as leaks
        gc.freeze()
