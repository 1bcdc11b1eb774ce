"""A lesion with its identity, provenance, mask and measurements."""

import uuid
import zlib
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from lesioncad.findings import recist
from lesioncad.findings.lesion_types import LESION_TYPES, Kind, LesionType
from lesioncad.findings.measurement import Measurement, Point, measure_mask, to_point
from lesioncad.findings.review import Review
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import crop_to_bounding_box, find_interior_point, resample_mask

Origin = Literal["detected", "clicked", "drawn", "imported", "tracked"]

_ID_NAMESPACE = uuid.UUID("6f0c5b0e-3d1a-4c57-9b0e-1e5a7c2d84f3")


@dataclass(frozen=True)
class Provenance:
    """How a finding was created, and how a model scored it."""

    origin: Origin = "detected"
    score: float | None = None  # the detection score, 0 to 1; None if no model scored the finding
    in_region: bool = True  # False outside the anatomy that the model was trained on
    match_uncertainty: str = ""  # why a tracked finding may not be the prior lesion; empty if nothing suggests that


def create_finding_id() -> str:
    """Return a random UUID string, for a finding that must differ from the one that it was copied from."""
    return str(uuid.uuid4())


def derive_finding_id(kind: Kind, outline: Image, measurement: Measurement) -> str:
    """Return a UUID string that depends only on the arguments, so that a repeated analysis repeats its ids."""
    mask_checksum = zlib.crc32(np.packbits(outline.array).tobytes())
    numbers = (*outline.array.shape, *outline.ijk_to_ras.ravel(), measurement.mean_value)
    name = " ".join([kind, str(mask_checksum), *(f"{round(number, 4) + 0.0:.4f}" for number in numbers)])
    return str(uuid.uuid5(_ID_NAMESPACE, name))


@dataclass(frozen=True, eq=False, kw_only=True)
class Finding:
    id: str  # a UUID string; a lesion keeps it through edits, in every view and at every time point
    kind: Kind
    provenance: Provenance
    ras: Point
    outline: Image = field(repr=False)  # a boolean mask, cropped to its bounding box
    measurement: Measurement = field(repr=False)
    region: str = ""  # the body region of a node, such as "mediastinum" or "abdomen"
    suggested_station: str = ""  # the model's nodal station; the reader's is `review.station`
    suspicion: float | None = None  # 0 to 1, higher is more likely malignant; None if not estimated
    count: int | None = None  # of single calcifications in a cluster
    review: Review = field(default_factory=Review, repr=False)

    @classmethod
    def from_mask(
        cls,
        kind: Kind,
        score: float | None,
        image: Image,
        mask: Image,
        *,
        origin: Origin = "detected",
        in_region: bool = True,
        **fields: Any,
    ) -> "Finding":
        """Measure `mask`, which covers any block of `image`'s grid.

        `score` is None if no model scored the finding. `fields` sets `id` and the fields that have defaults.
        """
        outline = crop_to_bounding_box(mask)
        measurement = measure_mask(image, outline, is_scattered=LESION_TYPES[kind].is_scattered)
        return cls(
            id=fields.pop("id", None) or derive_finding_id(kind, outline, measurement),
            kind=kind,
            provenance=Provenance(origin, None if score is None else float(score), bool(in_region)),
            ras=to_point(find_interior_point(outline)),
            outline=outline,
            measurement=measurement,
            **fields,
        )

    def with_provenance(self, **changes: Any) -> "Finding":
        """Return a copy in which `changes` replace fields of `provenance`, such as `score` or `origin`."""
        return replace(self, provenance=replace(self.provenance, **changes))

    @property
    def lesion_type(self) -> LesionType:
        return LESION_TYPES[self.kind]

    @property
    def lesion_id(self) -> str:
        """The id of the lesion over time, which the parts of a split lesion share."""
        return self.review.part_of or self.id

    @property
    def origin(self) -> Origin:
        return self.provenance.origin

    @property
    def score(self) -> float:
        """The sort key, 0 to 1: the detection score, or 1 for an unscored finding, which no threshold may drop."""
        return 1.0 if self.provenance.score is None else self.provenance.score

    @property
    def in_region(self) -> bool:
        """Whether `score` may be shown: a model computed it, inside the anatomy that it was trained on."""
        return self.provenance.score is not None and self.provenance.in_region

    @property
    def short_axis_mm(self) -> float:
        return self.measurement.short_axis_mm

    @property
    def long_axis_mm(self) -> float:
        return self.measurement.long_axis_mm

    @property
    def recist_diameter_mm(self) -> float | None:
        """The axis that RECIST 1.1 sums: short for a node, long for another CT lesion, None in a mammogram."""
        axis = self.lesion_type.recist_axis
        if axis is None:
            return None
        return self.short_axis_mm if axis == "short" else self.long_axis_mm

    @property
    def recist_category(self) -> recist.Category | None:
        diameter_mm = self.recist_diameter_mm
        if diameter_mm is None:
            return None
        if self.lesion_type.is_nodal:
            return recist.classify_short_axis(diameter_mm)
        return recist.classify_non_nodal(diameter_mm, slice_mm=self.outline.to_canonical().spacing[2])

    def mask_on(self, image: Image) -> np.ndarray:
        """Return the mask as a boolean array shaped like `image.array`."""
        mask = np.zeros(image.array.shape, bool)
        box, inside = resample_mask(self.outline, image)
        mask[box] = inside
        return mask
