"""The shards of the shipped node model."""

from pathlib import Path

import numpy as np

from lesioncad.kernels import map_in_threads
from lesioncad.training.config import TrainingConfig
from lesioncad.training.nodes.data.conversion import LabeledScan, convert_lesion_crop, convert_points, convert_scan
from lesioncad.training.nodes.data.public_scans import (
    PSEUDO_LABELS_PATH,
    PublicScan,
    list_public_scans,
    read_point_labels,
)
from lesioncad.training.nodes.data.shard_format import PointKind, get_scan_path, write_points, write_scan_shard
from lesioncad.training.shards import read_shard_metadata


def prepare_shards(config: TrainingConfig, data_directory: Path, shard_directory: Path) -> None:
    """Write a shard for each train and validation scan and each of their lung nodules. Existing shards are kept."""
    pseudo_labels = read_point_labels(PSEUDO_LABELS_PATH)

    def prepare_scan(scan: PublicScan) -> dict[str, np.ndarray]:
        crops = {f"{scan.name}-{index}": [mask] for index, mask in enumerate(scan.read_masks(PointKind.LESION))}
        if not get_scan_path(shard_directory, scan.name).exists():
            ct = scan.read_ct()
            for name, masks in crops.items():
                crop = LabeledScan(name, scan.patient, scan.split, ct, masks, is_fully_annotated=False)
                write_scan_shard(shard_directory, convert_lesion_crop(crop))
            write_scan_shard(shard_directory, convert_scan(LabeledScan(scan.name, scan.patient, scan.split, ct)))
        return {
            name: convert_points(annotations, np.array(read_shard_metadata(path)["ijk_to_ras"]))
            for name, annotations in {scan.name: pseudo_labels.get(scan.name, []), **crops}.items()
            for path in [get_scan_path(shard_directory, name)]
        }

    scans = [scan for scan in list_public_scans(config, data_directory) if scan.split != "test"]
    tables = map_in_threads(prepare_scan, scans)
    write_points(shard_directory, {name: rows for table in tables for name, rows in table.items()})
