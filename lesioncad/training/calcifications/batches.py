"""Training batches for the region network: real regions, real particles in other breasts, simulation and normals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.training.calcifications import simulation
from lesioncad.training.calcifications.network import PARTICLE_STRIDE, PIXEL_MM, REGION_STRIDE, measure_detail
from lesioncad.training.mammo.atlas import Atlas
from lesioncad.training.mammo.layers import upsample
from lesioncad.training.mammo.sampling import (
    BatchRandom,
    blur_box,
    blur_coarsely,
    create_grid,
    dilate_mask,
    draw_anchors,
    draw_axes,
    draw_indices,
)
from lesioncad.training.mammo.shard_images import Shard

_MIMIC_PERIOD = 10  # each kind of mimic is drawn in every so many patches, whatever their label
_MIN_TISSUE_LEVEL = 0.02  # of the intensity range; darker cells are air
_MIMICS = (
    simulation.render_vessels,
    simulation.render_coarse_calcifications,
    simulation.render_lines,
    simulation.render_vessels,
    simulation.render_edges,
)


@dataclass(frozen=True)
class RegionBatch:
    patches: Tensor
    regions: Tensor  # boolean, at REGION_STRIDE
    particles: Tensor  # the synthetic ones, at PARTICLE_STRIDE
    has_unlabeled_particles: Tensor  # at REGION_STRIDE: the real regions
    malignancy: Tensor  # (N,); -1 if unknown


class TileData:
    """The tiles of the training shards, on the device."""

    def __init__(self, shards: Sequence[Shard], device: str) -> None:
        entries = [
            (metadata, tile, arrays[f"image{index}"], arrays[f"region{index}"])
            for metadata, arrays in shards
            for index, tile in enumerate(metadata["tiles"])
        ]
        images, tiles, pixels, regions = zip(*entries, strict=True)

        def to_tensor(values: list) -> Tensor:
            return torch.tensor(np.asarray(values, np.float32), device=device)

        self._images, self._regions = Atlas(pixels, device), Atlas(regions, device)
        self._cell_size = images[0]["cell_size"]
        self._pixel_mm = to_tensor([image["pixel_mm"] for image in images])
        self._anchors = to_tensor([tile["anchors"] for tile in tiles])
        self._malignancy = to_tensor([-1 if tile["is_malignant"] is None else tile["is_malignant"] for tile in tiles])
        is_positive = to_tensor([tile["is_positive"] for tile in tiles])
        weights = to_tensor([image["weight"] for image in images])
        self._positive_weights, self._negative_weights = weights * is_positive, weights * (1 - is_positive)
        self._has_regions = any(tile["is_positive"] for tile in tiles)

    def draw_batch(self, count: int, size: int) -> RegionBatch:
        """Draw `count` patches: 30% on real regions, 8% with copies of their particles, 17% synthetic clusters."""
        real_count = round(0.3 * count) * self._has_regions
        copied = slice(real_count, real_count + real_count // 4)
        synthetic = slice(copied.stop, copied.stop + max(1, count // 6))
        indices = torch.cat(
            [draw_indices(self._positive_weights, real_count), draw_indices(self._negative_weights, count - real_count)]
        )
        patches, regions = self._sample_tiles(indices, size)
        detail, _, noise = measure_detail(patches)
        noise, source_pixel_mm = upsample(noise, 8.0), self._pixel_mm[indices].mean(1)

        singles = simulation.draw_scattered_particles(patches)
        contrast = simulation.render_particles(patches, singles, source_pixel_mm)
        particles = simulation.render_particle_cells(patches, singles, PARTICLE_STRIDE)
        # Copying real particles into other breasts keeps the network from telling data sets apart by their texture.
        if (sources := slice(0, real_count // 4)).stop:
            masks = upsample(regions[sources].float(), float(REGION_STRIDE))
            contrast[copied] += simulation.extract_real_particles(detail[sources] / noise[sources], masks)
            regions[copied] |= regions[sources]
        has_unlabeled_particles = regions.clone()
        clusters = simulation.draw_clusters(patches[synthetic])
        contrast[synthetic] += simulation.render_particles(patches[synthetic], clusters, source_pixel_mm[synthetic])
        particles[synthetic] += simulation.render_particle_cells(patches[synthetic], clusters, PARTICLE_STRIDE)
        cells = simulation.render_particle_cells(patches[synthetic], clusters, REGION_STRIDE)
        regions[synthetic] |= dilate_mask(cells, 1) > 0
        regions &= functional.avg_pool2d(patches, REGION_STRIDE) > _MIN_TISSUE_LEVEL
        particles *= functional.avg_pool2d(patches, PARTICLE_STRIDE) > _MIN_TISSUE_LEVEL
        contrast *= patches > _MIN_TISSUE_LEVEL / 2
        for offset, render in enumerate(_MIMICS[:count]):
            contrast[offset::_MIMIC_PERIOD] += render(patches[offset::_MIMIC_PERIOD])

        patches = _augment_acquisition(patches + contrast * noise, noise)
        dusty = slice(-1, None) if count < _MIMIC_PERIOD else slice(_MIMIC_PERIOD - 1, None, _MIMIC_PERIOD)
        patches[dusty] += simulation.render_dust(patches[dusty]) * noise[dusty]
        return RegionBatch(
            _augment_processing(patches),
            regions,
            particles.clamp(max=1),
            has_unlabeled_particles,
            self._malignancy[indices],
        )

    def _sample_tiles(self, indices: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """Return patches near the tiles' anchors, mirrored at the tiles' borders, and their region masks."""
        scale = PIXEL_MM / self._pixel_mm[indices]
        axes = scale[:, :, None] * draw_axes(BatchRandom(indices, ()).draw_log_uniform(0.82, 1.25), 0.06)
        # If regions were likelier at the center, the network would learn a cell's distance from the patch border.
        jitter = scale * size * BatchRandom(indices, (2,)).draw_uniform(-0.55, 0.55)
        centers = draw_anchors(self._anchors, indices) + jitter
        points = self._images.reflect_points(indices, create_grid(centers, axes, size))
        cells = self._images.reflect_points(indices, create_grid(centers, axes, size, REGION_STRIDE))
        regions = self._regions.sample(indices, (cells + 0.5) / self._cell_size - 0.5, "nearest")
        return self._images.sample(indices, points, "bicubic") / 255, regions > 0


def _augment_acquisition(patches: Tensor, noise: Tensor) -> Tensor:
    """Add grain of a random coarseness, and resample every eighth patch through pixels of 0.2 mm."""
    random = BatchRandom(patches)
    white = torch.randn_like(patches)
    grain = torch.lerp(white, 2.5 * blur_box(white, 3), random.draw_uniform(0, 1))
    patches = patches + random.draw_bernoulli(0.4) * random.draw_uniform(0, 1.3) * noise * grain
    patches[::8] = functional.interpolate(functional.avg_pool2d(patches[::8], 2), scale_factor=2.0, mode="bicubic")
    return patches


def _augment_processing(patches: Tensor) -> Tensor:
    """Apply smoothing or sharpening, local contrast enhancement, an intensity curve and sometimes 8-bit rounding."""
    random = BatchRandom(patches)
    patches = patches + random.draw_bernoulli(0.6) * random.draw_uniform(-0.9, 1.8) * (patches - blur_box(patches, 3))
    enhancement = random.draw_bernoulli(0.5) * random.draw_uniform(-0.5, 1.5)
    patches = patches + enhancement * (patches - blur_coarsely(patches, 4))
    patches = patches.clamp(0, 1.3) ** random.draw_log_uniform(0.45, 2.2) * random.draw_log_uniform(0.7, 1.5)
    return torch.lerp(patches, (255 * patches).round() / 255, random.draw_bernoulli(0.3))
