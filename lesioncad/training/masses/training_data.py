"""The training shards of a mass model, as tensors on the device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import ndimage as ndi
from torch import Tensor

from lesioncad.errors import InputError
from lesioncad.training.mammo.atlas import Atlas
from lesioncad.training.mammo.shard_images import Shard
from lesioncad.training.masses import labels
from lesioncad.training.masses.labels import LABEL_STRIDE

_ANCHOR_COUNT = 64
_LESION_CLEARANCE = 10  # label cells


class MassData:
    """Positions are (column, row), and lengths are in pixels of the preprocessed images. Unknown labels are -1."""

    def __init__(self, shards: Sequence[Shard], max_level: float, device: str) -> None:
        def to_tensor(values: Any) -> Tensor:
            return torch.tensor(np.asarray(values, np.float32), device=device)

        images = [metadata for metadata, _ in shards]
        masses = [(index, mass) for index, image in enumerate(images) for mass in image["masses"]]
        if all(mass["contour"] == "none" for _, mass in masses):
            raise InputError("No training image has an outlined mass of 4 to 130 mm. Check the masks and --pixel-mm.")
        self._level_step = max_level / 255
        self._images = Atlas([arrays["image"] for _, arrays in shards], device)
        self._labels = Atlas([arrays["labels"] for _, arrays in shards], device)
        self._masks = Atlas(
            [arrays[f"mask{index}"] for image, arrays in shards for index in range(len(image["masses"]))], device
        )
        self.image_sizes = self._images.sizes
        self.image_weights = to_tensor([image["weight"] for image in images])
        self.is_normal = to_tensor([image["is_normal"] for image in images])
        self.densities = to_tensor([_encode_label(image["density"]) for image in images]).long()
        rng = np.random.default_rng(0)
        self.anchors = to_tensor([_draw_background_points(arrays["labels"], rng) for _, arrays in shards])

        # (images, slots, 3): the center and radius of each image's masses. Unused slots have the radius 0.
        slots = np.zeros((len(images), max(len(image["masses"]) for image in images), 3))
        for index, image in enumerate(images):
            for slot, mass in enumerate(image["masses"]):
                slots[index, slot] = *mass["center"], mass["radius"]
        self.mass_slots = to_tensor(slots)

        self.mass_images = to_tensor([index for index, _ in masses]).long()
        self.mass_centers = to_tensor([mass["center"] for _, mass in masses])
        self.mass_radii = to_tensor([mass["radius"] for _, mass in masses])
        self.is_precise = to_tensor([mass["contour"] == "precise" for _, mass in masses])
        self.is_loose = to_tensor([mass["contour"] == "loose" for _, mass in masses])
        self.mass_malignancy = to_tensor([_encode_label(mass["is_malignant"]) for _, mass in masses])
        self._mask_origins = to_tensor([mass["origin"] for _, mass in masses])

    def sample_images(self, image_indices: Tensor, points: Tensor) -> Tensor:
        return self._images.sample(image_indices, points) * self._level_step

    def sample_labels(self, image_indices: Tensor, points: Tensor) -> Tensor:
        return self._labels.sample(image_indices, points / LABEL_STRIDE, "nearest").long()

    def sample_masks(self, mass_indices: Tensor, points: Tensor) -> Tensor:
        return self._masks.sample(mass_indices, points - self._mask_origins[mass_indices, None, None]) / 255


def _encode_label(value: int | None) -> int:
    return -1 if value is None else int(value)


def _draw_background_points(label_map: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return points inside the breast and, where possible, away from all lesions."""
    tissue = label_map & labels.TISSUE_BITS
    is_lesion = (label_map > labels.TISSUE_BITS) | np.isin(tissue, (labels.LESION, labels.UNKNOWN_TISSUE))
    is_interior = ~np.isin(tissue, (labels.AIR, labels.SKIN))
    is_clear = ~ndi.maximum_filter(is_lesion, 2 * _LESION_CLEARANCE + 1)
    weights = (is_interior * (is_clear + 1e-6) + 1e-9).ravel()
    picks = rng.choice(weights.size, _ANCHOR_COUNT, p=weights / weights.sum())
    return LABEL_STRIDE * np.column_stack(np.unravel_index(picks, tissue.shape)[::-1])
