"""From the trained checkpoint to the anatomy model file."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from lesioncad.errors import InputError
from lesioncad.imaging.image import Image
from lesioncad.models.card import ModelCard
from lesioncad.models.file import ModelFile, save_model
from lesioncad.models.manifest import Manifest, NetworkSpec
from lesioncad.nodes.localizer.model import create_anatomy_model
from lesioncad.training.anatomy.dataset import list_shards, read_landmarks
from lesioncad.training.anatomy.evaluation import evaluate_landmarks, evaluate_orientation
from lesioncad.training.anatomy.networks import DOWNSAMPLING_FACTOR, Localizer
from lesioncad.training.anatomy.registration import ATLAS_CENTER, ATLAS_SIZE_MM, ATLAS_WINDOWS
from lesioncad.training.anatomy.train import NETWORK_NAME
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun, load_trained_weights
from lesioncad.training.nodes.data.shard_format import read_scan_shard
from lesioncad.training.onnx_export import export_network
from lesioncad.training.provenance import describe_run
from lesioncad.training.shards import read_shard_metadata

_STATION_POINT_SPACING_MM = 4.0
_ATLAS_FULL_SCALE = 63  # finer steps would only store noise


def build_model(config: TrainingConfig, shard_directory: Path, run: TrainingRun, output_path: Path) -> None:
    """Export the networks, measure them on the validation patients, and write the model to `output_path`."""
    network = Localizer()
    if not load_trained_weights(NETWORK_NAME, network, config.networks[NETWORK_NAME], run):
        raise InputError(f"The checkpoint of {NETWORK_NAME} is incomplete. Run the training again to resume it.")
    atlas = torch.load(run.get_checkpoint_path("registration"), map_location="cpu")["atlas"].float().numpy()
    paths = list_shards(shard_directory)
    patients = {path: read_shard_metadata(path)["patient"] for path in paths}
    validation_paths = [path for path in paths if patients[path] in config.options["validation_patients"]]
    patient_count = len({patients[path] for path in paths if path not in validation_paths})
    description = f"CT scans of {patient_count} patients, registered to one atlas from model-labelled landmarks."
    card = ModelCard(
        "anatomy", config.name, description, 0.5, config.attributions, settings=describe_run(config, paths)
    )
    file = export_model(network, atlas, config, card)

    model, landmarks = create_anatomy_model(file), read_landmarks()
    shards = map(read_scan_shard, validation_paths)
    scans = {shard.metadata["name"]: Image(shard.hu, shard.metadata["ijk_to_ras"]) for shard in shards}
    metrics = {
        "landmark_error_mm": evaluate_landmarks(model, scans, landmarks, config.options["landmarks"]),
        "orientation": evaluate_orientation(model, scans.values()),
    }
    save_model(output_path, replace(file, card=replace(card, metrics={"validation": metrics})))


def export_model(network: Localizer, atlas: np.ndarray, config: TrainingConfig, card: ModelCard) -> ModelFile:
    spacing_mm, cube_size = config.options["spacing_mm"], config.options["cube_size"]
    height, width = config.options["axial_shape"]
    normalization = {"unit": "HU"}  # the windows are part of the graphs
    specs = {
        "coordinates": NetworkSpec(
            {"hu": [1, 1, None, height, width]},
            {"canonical_mm_and_body_logit": [1, 4, None, height // 2, width // 2]},
            [spacing_mm] * 3,
            normalization,
            {"axial_shape": [height, width], "slice_multiple": DOWNSAMPLING_FACTOR},
        ),
        "orientation": NetworkSpec(
            {"hu": [None, 1, *[cube_size] * 3]},
            {"direction_logits": [None, 3, 6]},
            [spacing_mm] * 3,
            normalization,
            {"cube_size": cube_size},
        ),
    }
    station_names, station_points = read_station_points()
    slab = torch.zeros(1, 1, DOWNSAMPLING_FACTOR, height, width)
    arrays = {
        "coordinates": export_network(network.coordinates, slab, free_axes=(2,)),
        "orientation": export_network(network.orientation, torch.zeros(1, 1, *[cube_size] * 3)),
        "atlas": np.round(atlas / np.reshape(ATLAS_WINDOWS, (3, 3, 1, 1, 1))[:, 2] * _ATLAS_FULL_SCALE).astype(
            np.uint8
        ),
        "station_names": station_names,
        "station_points": station_points,
    }
    parameters = {
        **config.options["atlas"],
        "windows": ATLAS_WINDOWS,
        "full_scale": _ATLAS_FULL_SCALE,
        "corner": (ATLAS_CENTER - np.divide(ATLAS_SIZE_MM, 2)).tolist(),
        "spacing_mm": spacing_mm / 2,
    }
    return ModelFile(card, Manifest(specs, config.options["thresholds"], parameters), arrays)


def read_station_points() -> tuple[np.ndarray, np.ndarray]:
    """Return the names (N,) and canonical positions (N, 3) of points along the line segments of `stations.csv`."""
    names, points = [], []
    with Path(__file__).with_name("stations.csv").open(encoding="utf-8") as file:
        for name, *coordinates in list(csv.reader(file))[1:]:
            start, end = np.array(coordinates, float).reshape(2, 3)
            point_count = 1 + int(np.ceil(np.linalg.norm(end - start) / _STATION_POINT_SPACING_MM))
            names += [name] * point_count
            points.append(np.linspace(start, end, point_count))
    return np.array(names), np.concatenate(points).astype(np.float32)
