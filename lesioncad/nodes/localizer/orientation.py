"""Detection of a scan whose header contradicts the orientation of its anatomy."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.special import softmax

from lesioncad.nodes.localizer.model import AnatomyModel
from lesioncad.nodes.localizer.preprocessing import crop_with_padding, downsample_volume

AXIS_NAMES = ("left-right", "front-back", "head-foot")
_STATED_DIRECTIONS = np.array([0, 2, 4])
_MIN_REGISTERED_LENGTH_MM = 130  # the mirror image of a correct slab of 80 mm at times matches the atlas better


def find_misoriented_axes(model: AnatomyModel, hu: np.ndarray, is_mirrored: Callable[[], bool]) -> dict[int, int]:
    """Map each patient axis (0, 1, 2 for R, A, S) that is confidently wrong to the header's axis along which it runs.

    An axis that maps to itself is flipped. `hu` is the array of `resample_scan`. The network is least certain of left
    and right, so `is_mirrored` decides where it suspects that fault alone.
    """
    cubes = extract_cubes(hu, model.cube_size)
    if (predict_directions(model, cubes, [(False, False, False)]).argmax(1) == _STATED_DIRECTIONS).all():
        return {}
    probability = predict_directions(model, cubes, list(product((False, True), repeat=3)))
    probability[range(3), _STATED_DIRECTIONS] = 0
    thresholds = [model.thresholds[name] for name in ("left_right", "front_back", "head_foot")]
    axes = {axis: int(row.argmax()) // 2 for axis, row in enumerate(probability) if row.max() > thresholds[axis]}
    is_long = len(hu) * model.spacing_mm >= _MIN_REGISTERED_LENGTH_MM
    if axes.keys() <= {0} and probability[0, 1] > (0.5 if is_long else thresholds[0]):
        return {0: 0} if is_mirrored() else {}
    return axes


def extract_cubes(hu: np.ndarray, cube_size: int) -> np.ndarray:
    """Downsample `hu` by 2 and cover it with cubes along S. Returns (cube, 1, z, y, x)."""
    coarse = downsample_volume(hu)
    depth, height, width = coarse.shape
    excess = depth - cube_size
    starts = np.linspace(0, excess, -(-depth // cube_size)).astype(int) if excess > 0 else [excess // 2]
    corner = ((height - cube_size) // 2, (width - cube_size) // 2)
    return np.stack([crop_with_padding(coarse, (start, *corner), (cube_size,) * 3) for start in starts])[:, None]


def predict_directions(model: AnatomyModel, cubes: np.ndarray, flips: list[tuple[bool, ...]]) -> np.ndarray:
    """Return probabilities (3, 6) that the patient's R, A and S run along +x, -x, +y, -y, +z or -z.

    They are averaged over `flips`, each of which says whether the input is flipped along x, y and z.
    """
    probabilities = []
    for flip in flips:
        flipped = np.flip(cubes, tuple(4 - axis for axis in range(3) if flip[axis]))
        logits = model.orientation_network(np.ascontiguousarray(flipped))[0].mean(0)
        probabilities.append(softmax(logits, axis=1)[:, np.arange(6) ^ np.repeat(flip, 2)])
    return np.asarray(np.mean(probabilities, axis=0))


def describe_misorientation(misoriented_axes: dict[int, int]) -> str:
    """Return the error message for a non-empty result of `find_misoriented_axes`."""
    faults = [
        f"the {AXIS_NAMES[axis]} axis is flipped"
        if axis == stated_axis
        else f"the patient's {AXIS_NAMES[axis]} axis runs along the header's {AXIS_NAMES[stated_axis]} axis"
        for axis, stated_axis in misoriented_axes.items()
    ]
    alternative = ", or the patient has situs inversus" if misoriented_axes == {0: 0} else ""
    return (
        f"The scan's anatomy contradicts its stated orientation: {' and '.join(faults)}{alternative}. "
        "Export the scan again with its orientation, click a node to measure it, or give a box to search."
    )
