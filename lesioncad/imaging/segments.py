"""A named mask from a segmentation file, and its assembly on an image's grid."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lesioncad.errors import GeometryError
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import crop_to_bounding_box, find_interior_point, resample_mask


@dataclass(frozen=True, eq=False)
class Segment:
    number: int  # in its file
    name: str
    mask: Image  # on the image's grid, cropped to its bounding box
    code_meanings: tuple[str, ...] = ()  # of its coded type and anatomic region


def merge_on_grid(parts: Iterable[Image], image: Image, description: str) -> Image:
    """Return the union of the non-empty masks `parts`, resampled to the grid of `image` and cropped.

    Raise GeometryError, which names `description`, if the union lies outside `image`.
    """
    parts = list(parts)
    patches = [(box, inside) for box, inside in (resample_mask(part, image) for part in parts) if inside.any()]
    if not patches:
        # A mask from a finer grid can fall between the voxel centers.
        index = image.find_voxel_index(find_interior_point(parts[0]))
        if index is None:
            raise GeometryError(f"{description} lies outside the image. Choose the image that it was drawn on.")
        patches = [(tuple(slice(start, start + 1) for start in index), np.ones((1, 1, 1), bool))]
    low = np.min([[span.start for span in box] for box, _ in patches], axis=0).tolist()
    high = np.max([[span.stop for span in box] for box, _ in patches], axis=0).tolist()
    union = np.zeros(np.subtract(high, low), bool)
    for box, inside in patches:
        union[tuple(slice(span.start - start, span.stop - start) for span, start in zip(box, low, strict=True))] |= (
            inside
        )
    return crop_to_bounding_box(image.crop(tuple(map(slice, low, high))).with_array(union))
