"""One annotated CT, from any data set."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path

import numpy as np

from lesioncad import __version__
from lesioncad.errors import InputError
from lesioncad.imaging.image import Image
from lesioncad.training.nodes.data.conversion import Annotation, LabeledScan
from lesioncad.training.nodes.data.shard_format import PointKind

_DEFAULT_NEGATIVE_MM = 12.0


@dataclass(frozen=True, eq=False)
class ReferenceNode:
    ras: np.ndarray
    mask: Image | None = None  # boolean, cropped to its bounding box; None where the data set has only a point
    short_axis_mm: float | None = None  # the data set's own, else the mask's; None where it has neither
    is_model_mask: bool = False  # usable for training, but not as the reference of a click

    def to_annotation(self) -> Annotation:
        return Annotation(PointKind.NODE, self.ras, self.short_axis_mm or np.nan, self.mask)


@dataclass(frozen=True, eq=False)
class NodeCase:
    ct: Image
    nodes: list[ReferenceNode]
    is_fully_annotated: bool = True  # False where tissue without an annotation may hold enlarged nodes
    negatives: list[np.ndarray] = field(default_factory=list)  # RAS points that are known to be no node
    region: str = "auto"  # "mediastinum" or "abdomen" where only that region was annotated

    @property
    def is_annotated(self) -> bool:
        return bool(self.nodes or self.negatives or self.is_fully_annotated)

    def to_labeled_scan(self, name: str, patient: str) -> LabeledScan:
        annotations = [node.to_annotation() for node in self.nodes]
        annotations += [Annotation(PointKind.NEGATIVE, ras, _DEFAULT_NEGATIVE_MM) for ras in self.negatives]
        return LabeledScan(name, patient, "train", self.ct, annotations, self.is_fully_annotated)


@dataclass(frozen=True)
class CaseSource:
    """A case that is not yet read. It is cheap to list, and can be sent to any worker process."""

    name: str
    patient: str  # equal for the scans of one patient; never written to a file
    load: Callable[[], NodeCase]
    fingerprint: str  # changes when the case's files do, and so keys the cache
    attribution: str = ""  # the data set and its licence, for the model's card

    @property
    def patient_hash(self) -> str:
        return sha256(os.fsencode(self.patient)).hexdigest()[:16]


@dataclass(frozen=True)
class CaseOptions:
    cache_directory: Path
    region: str = "auto"
    variant_count: int = 0  # of each scan, with simulated nodes; above 0, a scan without annotations is usable
    seed: int = 0


def load_case(source: CaseSource, options: CaseOptions) -> NodeCase:
    """Read the case, with `region` narrowed to `options.region`. Raises InputError if it is unusable."""
    case = source.load()
    if "auto" not in (options.region, case.region) and options.region != case.region:
        raise InputError(f"Only its {case.region} is annotated.")
    if not (case.is_annotated or options.variant_count):
        raise InputError("It has no annotation. Give --simulate N to insert nodes into it.")
    return case if options.region == "auto" else replace(case, region=options.region)


def compute_cache_key(*values: object) -> str:
    """Return a digest of the `repr` of `values` and of LesionCAD's version."""
    return sha256(ascii((__version__, values)).encode()).hexdigest()[:24]
