"""The modules' Slicer self-tests: a click on a phantom of known size, through the worker, into a scene and back."""

import tempfile
from pathlib import Path

import numpy as np
import slicer
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.scene import LymphNodeCADLogic, MammoChaosSegLogic, saving, volumes
from lesioncad.scene.logic import ReviewLogic
from lesioncad.worker import install

_DIAMETER_MM = 16


def create_node_phantom() -> Image:
    """Return a CT of a soft-tissue sphere in fat, surrounded by air."""
    fat = np.pad(np.full((72, 112, 112), -100), ((0, 0), (8, 8), (8, 8)), constant_values=-1000)
    return _add_sphere(Image(fat, np.diag([-0.8, -0.8, 1, 1])), contrast=150)


def create_mass_phantom() -> Image:
    _, rows, columns = np.indices((1, 800, 600))
    breast = 200 + 1500 * (np.hypot(rows - 400, columns * 0.7) < 380)
    return _add_sphere(Image(breast, np.diag([-0.2, -0.2, 1, 1])), contrast=700)


def check_node_click() -> None:
    _check_click(LymphNodeCADLogic, create_node_phantom())


def check_mass_click() -> None:
    _check_click(MammoChaosSegLogic, create_mass_phantom())


def _check_click(logic_type: type[ReviewLogic], phantom: Image) -> None:
    """Use a separate scene, so that an open review is not modified."""
    if slicer.app.testingEnabled() and not install.is_ready():
        install.Installation().wait()
    logic = logic_type(slicer.vtkMRMLScene())
    finding = logic.detect_at(volumes.add_volume(logic.scene, phantom, "Phantom"), phantom.get_corners().mean(0))
    assert finding is not None, "the click returned no finding"
    assert abs(finding.short_axis_mm - _DIAMETER_MM) < 4, (
        f"a sphere of {_DIAMETER_MM} mm measured {finding.short_axis_mm} mm"
    )
    with tempfile.TemporaryDirectory() as directory:
        logic.save(Path(directory, "review.mrb"))
        ((_, (reopened,)),) = saving.read_reviews(Path(directory, "review.mrb"))
    assert reopened.measurement == finding.measurement, "the saved scene has different measurements"


def _add_sphere(image: Image, contrast: float) -> Image:
    offsets = image.to_ras(np.moveaxis(np.indices(image.array.shape)[::-1], 0, -1)) - image.get_corners().mean(0)
    sphere = ndi.gaussian_filter((np.linalg.norm(offsets, axis=-1) <= _DIAMETER_MM / 2) * float(contrast), 0.8)
    noise = np.random.default_rng(0).normal(0, 10, sphere.shape)
    return image.with_array((image.array + sphere + noise).astype(np.int16))
