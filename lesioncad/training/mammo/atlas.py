"""Many images of different sizes in one texture, so that a batch of patches is one `grid_sample` call."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_GAP = 2  # pixels of 0 around each image


class Atlas:
    def __init__(self, images: Sequence[np.ndarray], device: str) -> None:
        """Pack uint8 `images` into rows, by falling height."""
        sizes = np.array([image.shape[::-1] for image in images])
        width = int(max(np.sqrt((sizes + _GAP).prod(1).sum()), sizes[:, 0].max() + 2 * _GAP))
        origins = np.zeros_like(sizes)
        left = top = bottom = _GAP
        for index in np.argsort(-sizes[:, 1], kind="stable"):
            if left + sizes[index, 0] + _GAP > width:
                left, top = _GAP, bottom
            origins[index] = left, top
            left, bottom = left + sizes[index, 0] + _GAP, max(bottom, top + sizes[index, 1] + _GAP)
        texture = np.zeros((bottom, width), np.uint8)
        for image, (x, y) in zip(images, origins, strict=True):
            texture[y : y + image.shape[0], x : x + image.shape[1]] = image
        self._texture = torch.from_numpy(texture).to(device).float()[None, None]
        self._origins = torch.tensor(origins, dtype=torch.float32, device=device)
        self._scale = torch.tensor([2 / (width - 1), 2 / (bottom - 1)], dtype=torch.float32, device=device)
        self.sizes = torch.tensor(sizes, dtype=torch.float32, device=device)

    def sample(
        self, indices: Tensor, points: Tensor, mode: Literal["nearest", "bilinear", "bicubic"] = "bilinear"
    ) -> Tensor:
        """Return (N, 1, H, W) values of the images `indices` at `points`, (N, H, W, 2) as (column, row).

        Outside an image the value is 0.
        """
        points = torch.minimum(points.clamp(min=-1), self.sizes[indices, None, None])
        grid = (points + self._origins[indices, None, None]) * self._scale - 1
        values = functional.grid_sample(self._texture, grid.flatten(0, 1)[None], mode, "border", align_corners=True)
        return values.view(len(points), 1, *points.shape[1:3])

    def reflect_points(self, indices: Tensor, points: Tensor) -> Tensor:
        """Mirror `points` into their images, one pixel from the border, which bicubic sampling needs."""
        extent = self.sizes[indices, None, None] - 3
        return 1 + extent - ((points - 1) % (2 * extent) - extent).abs()
