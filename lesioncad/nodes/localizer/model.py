"""The anatomy model: two networks, and the atlas of regions and stations in canonical coordinates."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from lesioncad.atomic_write import StrPath
from lesioncad.findings.stations import STATIONS
from lesioncad.models.file import ModelFile, load_model
from lesioncad.models.network import Network, load_network
from lesioncad.nodes.localizer.atlas import Atlas


@dataclass(frozen=True)
class AnatomyModel:
    coordinate_network: Network
    orientation_network: Network
    atlas: Atlas
    spacing_mm: float  # of the resampled scan; the networks read it downsampled by 2
    axial_shape: tuple[int, int]  # (y, x) of the resampled scan
    slice_multiple: int  # the slice count of the coordinate network's input is a multiple of this
    cube_size: int  # of the orientation network's input
    thresholds: dict[str, float]
    region_boxes: list[tuple[str, np.ndarray]]  # (low, high) of (|x|, y, z); the first box that holds a point names it
    torso_box: np.ndarray
    spine_curve: np.ndarray  # rows of (z, y), by ascending z
    station_names: np.ndarray  # one for each point of `station_tree`
    station_tree: KDTree


def load_anatomy_model(path: StrPath | None = None) -> AnatomyModel:
    """Load the model file at `path`, or the shipped model."""
    return load_model("anatomy", path, create_anatomy_model)


def create_anatomy_model(file: ModelFile) -> AnatomyModel:
    coordinates, orientation = file.manifest.networks["coordinates"], file.manifest.networks["orientation"]
    atlas = file.manifest.parameters
    if unknown := set(file.arrays["station_names"].tolist()) - set(STATIONS):
        raise ValueError(f"it has the unknown stations {sorted(unknown)}")
    height, width = coordinates.parameters["axial_shape"]
    windows = np.array(atlas["windows"], np.float32)
    weights = windows[:, 2, None, None, None] / atlas["full_scale"]
    return AnatomyModel(
        load_network(file, "coordinates"),
        load_network(file, "orientation"),
        Atlas(file.arrays["atlas"] * weights, windows, np.array(atlas["corner"], np.float32), atlas["spacing_mm"]),
        coordinates.spacing_mm[0] / 2,
        (2 * height, 2 * width),
        coordinates.parameters["slice_multiple"],
        orientation.parameters["cube_size"],
        file.manifest.thresholds,
        [(box["name"], np.array([box["low"], box["high"]])) for box in atlas["regions"]],
        np.array([atlas["torso"]["low"], atlas["torso"]["high"]]),
        np.array(atlas["spine_curve"]),
        file.arrays["station_names"],
        KDTree(file.arrays["station_points"]),
    )
