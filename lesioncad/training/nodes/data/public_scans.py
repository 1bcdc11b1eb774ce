"""The public scans of the shipped model, in the layout `ct-public.csv`, `ct-public/`, `ct/` and `ct-labels/`."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi

from lesioncad.findings.measurement import measure
from lesioncad.imaging.ct import read_ct
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_centroid
from lesioncad.training.config import TrainingConfig
from lesioncad.training.nodes.data.conversion import Annotation
from lesioncad.training.nodes.data.shard_format import PointKind

PSEUDO_LABELS_PATH = Path(__file__).parents[1] / "pseudo_labels.csv"


@dataclass(frozen=True)
class PublicScan:
    name: str
    patient: str
    split: str
    data_directory: Path
    collection_directory: str
    series: str | None = None
    labels: str = ""  # the column of ct-public.csv

    def read_ct(self) -> Image:
        return read_ct(self.data_directory / self.collection_directory / self.name, series=self.series)

    def read_masks(self, kind: PointKind) -> list[Annotation]:
        """Return the expert masks of nodes or of lung nodules (`PointKind.LESION`); empty if the scan has none."""
        import SimpleITK as sitk

        suffix = "nodes" if kind == PointKind.NODE else "nodules"
        annotations = []
        for path in self.data_directory.glob(f"ct*/{self.name}_{suffix}.nii.gz"):
            volume = sitk.ReadImage(path)
            matrix = np.eye(4)
            matrix[:3, :3] = np.reshape(volume.GetDirection(), (3, 3)) * volume.GetSpacing()
            matrix[:3, 3] = volume.GetOrigin()
            labels = Image(sitk.GetArrayFromImage(volume), np.diag([-1, -1, 1, 1]) @ matrix)
            for value, box in enumerate(ndi.find_objects(labels.array), 1):
                if box is not None:
                    mask = labels.crop(box).with_array(labels.array[box] == value)
                    annotations.append(
                        Annotation(kind, compute_centroid(mask), measure(mask, mask.array).short_axis_mm, mask)
                    )
        return annotations


def list_public_scans(config: TrainingConfig, data_directory: Path) -> list[PublicScan]:
    with (data_directory / "ct-public.csv").open(newline="", encoding="utf-8") as file:
        rows = [{**row, "directory": "ct-public"} for row in csv.DictReader(file)]
    for path in sorted(filter(Path.is_dir, (data_directory / "ct").iterdir())):
        rows.append({"name": path.name, "patient": path.name, "split": "train", "directory": "ct", "labels": ""})
    splits = {patient: split for split in ("validation", "test") for patient in config.options[f"{split}_patients"]}
    return [
        PublicScan(
            row["name"],
            row["patient"],
            "test" if row["split"] == "test" else splits.get(row["patient"], "train"),
            data_directory,
            row["directory"],
            config.options["series"].get(row["name"]),
            row["labels"],
        )
        for row in rows
    ]


def read_point_labels(path: Path) -> dict[str, list[Annotation]]:
    """Read a table with the columns series, kind, r, a, s and short_axis_mm. The kind "none" only lists a series."""
    annotations = defaultdict[str, list[Annotation]](list)
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            series_annotations = annotations[row["series"]]
            if row["kind"] != "none":
                ras = np.array([float(row[axis]) for axis in "ras"])
                series_annotations.append(Annotation(PointKind[row["kind"].upper()], ras, float(row["short_axis_mm"])))
    return dict(annotations)
