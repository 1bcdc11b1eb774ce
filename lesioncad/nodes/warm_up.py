"""Compilation of the kernels and loading of the models, ahead of the first click."""

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.nodes.detect import detect_nodes
from lesioncad.nodes.input_validation import check_ct_volume
from lesioncad.nodes.localizer import locate_anatomy
from lesioncad.nodes.point_prompt import node_at
from lesioncad.progress import ProgressCallback, ignore_progress


def warm_up(progress: ProgressCallback = ignore_progress) -> None:
    """Click and detect a ball in fat."""
    radius = np.linalg.norm(np.indices((24, 24, 24)) - 12, axis=0)
    ball = Image(np.where(radius < 4, 60, -100).astype(np.int16), np.diag([2.0, 2, 2, 1]))
    progress(0, "Preparing clicks")
    node_at(ball, (24, 24, 24))
    progress(0.5, "Preparing detection")
    detect_nodes(ball, 0, box=ball.get_corners())


def preload_scan(ct: Image) -> None:
    """Run the anatomy model, whose cached result every click on `ct` needs."""
    check_ct_volume(ct)
    _ = locate_anatomy(ct).misoriented_axes
