"""The calcification detector of format 5 models: one fully convolutional network, and its decoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast
from lesioncad.mammo.calcifications.cluster import MIN_PARTICLE_COUNT, Cluster
from lesioncad.mammo.calcifications.resampling import compute_grid_matrix, resample_block

_MAX_TILE_SIZE, _TILE_OVERLAP = 3072, 192  # pixels; tiles bound the memory of a very large image
_CONNECTIVITY = np.ones((3, 3), bool)


@dataclass(frozen=True)
class RegionMaps:
    """The network's logits. `particles` has cells of `particle_stride` pixels, and the others of `region_stride`."""

    detection: np.ndarray  # -inf where the breast is not searched
    extent: np.ndarray
    malignancy: np.ndarray
    particles: np.ndarray


@dataclass(frozen=True)
class RegionDetector:
    network: Callable[[np.ndarray], list[np.ndarray]]
    pixel_mm: float
    upper_quantile: float  # of the breast's intensities, which is scaled to 1
    region_stride: int
    particle_stride: int
    size_multiple: int
    min_depth_mm: float  # the skin and a film's edge have bright specks of their own
    min_detection_logit: float
    extent_logit: float
    particle_logit: float
    link_mm: float  # parts of the extent map that are this close are one region
    calibration: Sequence[float]  # slope and intercept
    suspicion_weights: Sequence[float] = ()  # slope and intercept

    def find_clusters(self, mammogram: Image, breast: Breast) -> tuple[np.ndarray, list[Cluster]]:
        """Return the IJK-to-RAS matrix of the resampled image, and the clusters in it."""
        matrix, maps = self.predict_maps(mammogram, breast)
        return matrix, self.decode_maps(maps)

    def predict_maps(self, mammogram: Image, breast: Breast) -> tuple[np.ndarray, RegionMaps]:
        """Run the network on the breast's bounding box, with the chest wall on the left."""
        source, stride = breast.orient_chest_left(mammogram), self.region_stride
        pixels, step = source.array[0], self.pixel_mm / source.spacing[1::-1]
        shape = (np.array(pixels.shape) / step / stride + 1e-6).astype(int)
        centers = np.ix_(*((np.arange(count) + 0.5) * stride * size for count, size in zip(shape, step, strict=True)))
        is_searched = breast.depth_mm.array[0][breast.compute_map_indices(mammogram, *centers)] >= self.min_depth_mm
        ratio = stride // self.particle_stride
        regions, particles = np.full((3, *shape), -np.inf, np.float32), np.full(ratio * shape, -np.inf, np.float32)
        if is_searched.any():
            samples = pixels[tuple(axis.astype(int) for axis in centers)].astype(float)
            low = samples.min()
            scale = 1 / max(np.quantile(samples[is_searched], self.upper_quantile) - low, 1e-12)
            cells = np.argwhere(is_searched)
            first, last = np.maximum(cells.min(0) - 2, 0), np.minimum(cells.max(0) + 3, shape)
            size, overlap = _MAX_TILE_SIZE // stride, _TILE_OVERLAP // stride
            for corner in product(*map(range, first, last, (size, size))):
                end = np.minimum(np.add(corner, size), last)
                start, stop = np.maximum(np.subtract(corner, overlap), first), np.minimum(end + overlap, last)
                tile = resample_block(pixels, tuple(map(slice, stride * start, stride * stop)), step)
                tile = np.pad(tile, [(0, -length % self.size_multiple) for length in tile.shape], "reflect")
                *region_logits, particle_logits = self.network(((tile - float(low)) * float(scale))[None, None])
                for target, logits, factor in (
                    *zip(regions, region_logits, (1, 1, 1), strict=True),
                    (particles, particle_logits, ratio),
                ):
                    kept = tuple(map(slice, factor * (corner - start), factor * (end - start)))
                    target[tuple(map(slice, factor * np.array(corner), factor * end))] = logits[0, 0][kept]
        regions[:2, ~is_searched] = -np.inf
        return compute_grid_matrix(source, step), RegionMaps(regions[0], regions[1], regions[2], particles)

    def decode_maps(self, maps: RegionMaps) -> list[Cluster]:
        """Return one cluster for each connected part of the extent map that holds a peak of the detection map."""
        if not np.isfinite(maps.detection).any():
            return []
        # The training loss averages a region's highest cells, so a single high cell is not enough.
        smooth = np.where(np.isfinite(maps.detection), ndi.gaussian_filter(maps.detection.clip(-8), 0.6), -np.inf)
        is_peak = (smooth >= self.min_detection_logit) & (smooth == ndi.maximum_filter(smooth, 7))
        cell_mm, ratio = self.region_stride * self.pixel_mm, self.region_stride // self.particle_stride
        is_core = (maps.extent > self.extent_logit) | ndi.binary_dilation(is_peak, _CONNECTIVITY)
        labels, _ = ndi.label(ndi.distance_transform_edt(~is_core, cell_mm) <= self.link_mm / 2, _CONNECTIVITY)
        labels *= np.isfinite(maps.detection)
        clusters = []
        for label, box in enumerate(ndi.find_objects(labels), 1):
            if box is None or not (is_peak[box] & (inside := labels[box] == label)).any():
                continue
            peak = np.unravel_index(np.where(inside, smooth[box], -np.inf).argmax(), inside.shape)
            logits = maps.particles[tuple(slice(ratio * part.start, ratio * part.stop) for part in box)]
            cells = self._find_particles(logits, inside.repeat(ratio, 0).repeat(ratio, 1))
            corner = self.region_stride * np.array([part.start for part in box])
            particles = corner + (cells + 0.5) * self.particle_stride - 0.5
            distances = np.linalg.norm(particles - corner - (np.array(peak) + 0.5) * self.region_stride, axis=1)
            suspicion = None
            if self.suspicion_weights:
                malignancy = maps.malignancy[box][inside & is_core[box]].mean()
                suspicion = float(expit(np.dot(self.suspicion_weights, [malignancy, 1])))
            score = float(expit(np.dot(self.calibration, [smooth[box][peak], 1])))
            clusters.append(Cluster(score, particles, particles[distances.argmin()], suspicion))
        return clusters

    def _find_particles(self, logits: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """Return the local maxima above `particle_logit`, or the MIN_PARTICLE_COUNT highest if they are fewer."""
        logits = np.where(inside, logits, -np.inf)
        cells = np.argwhere(inside & (logits == ndi.maximum_filter(logits, 3)))
        values = logits[tuple(cells.T)]
        count = max(MIN_PARTICLE_COUNT, np.count_nonzero(values > self.particle_logit))
        return cells[np.argsort(-values, kind="stable")[:count]]
