"""What is stored about a whole mammographic view: the models' outputs, and the reader's entries for its breast."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

from lesioncad.findings.stored_fields import from_stored_dict, store_as

DENSITY_CATEGORIES = ("A", "B", "C", "D")

_VECTOR_LENGTHS = {"density_probabilities": 4, "nipple_pixel": 2, "chest_wall_pixels": 4, "image_shape": 2}


@dataclass(frozen=True)
class ViewRecord:
    """Positions are (column, row) indices, which stay valid if the image is moved or its pixel size is corrected."""

    suspicion: float | None = store_as("suspicion", None)  # the model's, 0 to 1; None if it has not run
    density_probabilities: tuple[float, ...] = store_as("density_probabilities", ())  # the model's, for A to D
    nipple_pixel: tuple[float, ...] = store_as("nipple_pixel", ())
    is_nipple_moved: bool = store_as("nipple_moved", False)  # by the reader, so that no detection replaces it
    # Two points on the pectoral muscle's edge or the chest wall: first the one toward the axilla.
    chest_wall_pixels: tuple[float, ...] = store_as("chest_wall_pixels", ())
    image_shape: tuple[float, ...] = store_as("image_shape", ())  # (rows, columns); another one voids the positions
    birads: str = store_as("birads", "")  # the reader's category for this view's breast
    density: str = store_as("density", "")  # the reader's category for the study

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "ViewRecord":
        """Parse the result of `to_stored_dict` after a JSON round trip. Raises KeyError, TypeError or ValueError."""
        record = from_stored_dict(cls, stored)
        vectors: dict[str, Any] = {name: tuple(map(float, getattr(record, name))) for name in _VECTOR_LENGTHS}
        for name, vector in vectors.items():
            if len(vector) not in (0, _VECTOR_LENGTHS[name]) or not all(map(isfinite, vector)):
                raise ValueError(f"{name} must be empty or {_VECTOR_LENGTHS[name]} finite numbers")
        if record.density not in ("", *DENSITY_CATEGORIES):
            raise ValueError("density must be empty or a letter from A to D")
        suspicion = None if record.suspicion is None else float(record.suspicion)
        return replace(record, suspicion=suspicion, birads=str(record.birads), **vectors)

    def has_landmarks(self, shape: tuple[int, ...]) -> bool:
        """Return whether the nipple and the chest wall are known for an image array of `shape`."""
        return bool(self.nipple_pixel and self.chest_wall_pixels) and self.image_shape == shape[-2:]

    def with_reader_entries(self, earlier: "ViewRecord") -> "ViewRecord":
        """Return these model outputs with the categories of `earlier`, and with its nipple if the reader moved it."""
        record = replace(self, birads=earlier.birads, density=earlier.density)
        if earlier.is_nipple_moved and earlier.image_shape == self.image_shape:
            return replace(record, nipple_pixel=earlier.nipple_pixel, is_nipple_moved=True)
        return record
