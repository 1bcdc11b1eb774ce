"""Importing libraries on a thread, while the command reads and analyzes its first image.

Imports take a third of a short run and hold the GIL, whereas decoding and inference release it. Two threads must never
import one package at the same time: the second can see it half initialized, which deadlocks Numba.
"""

import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from importlib import import_module

from lesioncad.cli.scene_libraries import import_scene_libraries
from lesioncad.imaging.image import Modality

_ANALYSIS_MODULES = {"CT": "lesioncad.nodes.detect", "MG": "lesioncad.mammo.study.analysis"}
# A decoding thread waits this long for the GIL several times a slice. Python's default is 5 ms.
_SWITCH_INTERVAL_S = 0.0005


@contextmanager
def preload_libraries(modality: Modality, with_scene: bool) -> Iterator[None]:
    """Import the analysis during the block, which must not use it, and wait for that import on exit.

    If `with_scene`, VTK's import follows and outlasts the block; `import_scene_libraries` waits for it. A failed import
    is not raised here, but by the code that needs the module.
    """
    # `suppress_pydicom_warnings` is not enough, because an import on another thread can reset the filters.
    warnings.filterwarnings("ignore", module="pydicom")
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    pool = ThreadPoolExecutor(1)
    analysis_import = pool.submit(import_module, _ANALYSIS_MODULES[modality])
    if with_scene:
        pool.submit(import_scene_libraries)
    pool.shutdown(wait=False)
    try:
        yield
    finally:
        wait([analysis_import])
