"""Canonical coordinates: where a point of a scan lies in an average adult, in mm from the carina along R, A and S."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi
from scipy.special import expit

from lesioncad.imaging.image import Image
from lesioncad.imaging.image_cache import cache_per_image
from lesioncad.nodes.localizer.atlas import register_to_atlas
from lesioncad.nodes.localizer.model import AnatomyModel, load_anatomy_model
from lesioncad.nodes.localizer.orientation import find_misoriented_axes
from lesioncad.nodes.localizer.preprocessing import (
    crop_with_padding,
    downsample_volume,
    get_downsampled_matrix,
    resample_scan,
    subsample_scan,
    upsample_volume,
)

_SMOOTHING_VOXELS = 0.6
_MIN_SLICE_MULTIPLES = 3  # short scans are padded to the length of the shortest training crops
_MAX_MIRRORED_ERROR_RATIO = 0.95
_ERROR_STRIDE, _ERROR_RADIUS_MM = 7, 110
_SUBDIAPHRAGMATIC_REGIONS = ("abdomen", "pelvis", "groin")


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The anatomy model's prediction for one scan. Methods take RAS points of shape (N, 3)."""

    model: AnatomyModel
    hu: Image  # the resampled scan
    body: Image  # the fraction of each voxel that lies in the body, at half the resolution of `hu`
    affine: np.ndarray  # (4, 3): the least-squares map from (R, A, S, 1) to canonical coordinates
    residual: np.ndarray  # (3, k, j, i) on the grid of `body`: what remains of the canonical coordinates

    @cached_property
    def misoriented_axes(self) -> dict[int, int]:
        """The result of `find_misoriented_axes`. Unless it is empty, the coordinates are unreliable."""
        return find_misoriented_axes(self.model, self.hu.array, self._is_mirrored)

    @cached_property
    def body_points(self) -> np.ndarray:
        """The RAS centers of the voxels of `body` that lie mostly in the body."""
        return self.body.to_ras(np.argwhere(self.body.array > 0.5)[:, ::-1])

    @cached_property
    def _dilated_body(self) -> np.ndarray:
        """A margin of one voxel keeps subcutaneous nodes, and those at the edge of the field of view."""
        return ndi.maximum_filter(self.body.array, 3)

    def to_canonical(self, ras: ArrayLike) -> np.ndarray:
        points = np.reshape(ras, (-1, 3))
        residual = np.column_stack([self._interpolate(component, points) for component in self.residual])
        return points @ self.affine[:3] + self.affine[3] + residual

    def is_in_torso(self, ras: ArrayLike) -> np.ndarray:
        """Return whether each point is in the body, between the lower neck and the groins."""
        return self._is_in_body(ras) & is_in_box(self.to_canonical(ras), self.model.torso_box)

    def get_regions(self, ras: ArrayLike) -> np.ndarray:
        """Return each point's nodal region: neck, axilla, mediastinum, abdomen, pelvis or groin.

        It is "" outside the torso, and in the peripheral lung and the chest wall.
        """
        return np.where(self._is_in_body(ras), classify_regions(self.model, self.to_canonical(ras)), "")

    def is_below_diaphragm(self, ras: ArrayLike) -> np.ndarray:
        level = max(box[1, 2] for name, box in self.model.region_boxes if name in _SUBDIAPHRAGMATIC_REGIONS)
        return self.to_canonical(ras)[:, 2] < level

    def _is_mirrored(self) -> bool:
        """Return whether the scan's mirror image matches the atlas, which is asymmetric, better than the scan."""
        mirrored = _predict_on_grid(self.hu.with_array(np.ascontiguousarray(self.hu.array[..., ::-1])), self.model)
        return mirrored._compute_atlas_error() < _MAX_MIRRORED_ERROR_RATIO * self._compute_atlas_error()

    def _compute_atlas_error(self) -> float:
        """Return the mean squared difference between the scan's features and the atlas, near the body's axis."""
        ras, atlas = compute_voxel_centers(self.hu).reshape(-1, 3)[::_ERROR_STRIDE], self.model.atlas
        canonical = self.to_canonical(ras)
        is_used = self._interpolate(self.body.array, ras) > 0.5
        is_used &= np.hypot(canonical[:, 0], canonical[:, 1]) < _ERROR_RADIUS_MM
        features = atlas.compute_features(self.hu.array.ravel()[::_ERROR_STRIDE][is_used])
        errors = (features - atlas.interpolate(canonical[is_used].T)[0]) ** 2
        return float(errors.sum() / max(1, errors.size))

    def _is_in_body(self, ras: ArrayLike) -> np.ndarray:
        return self._interpolate(self._dilated_body, np.reshape(ras, (-1, 3))) > 0.5

    def _interpolate(self, volume: np.ndarray, points: np.ndarray) -> np.ndarray:
        return ndi.map_coordinates(volume, self.body.to_ijk(points).T[::-1], order=1, mode="nearest")


def is_in_box(canonical: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return whether (|x|, y, z) of each point lies between the corners `box[0]` and `box[1]`."""
    mirrored = np.column_stack([np.abs(canonical[:, 0]), canonical[:, 1:]])
    return np.asarray(((mirrored >= box[0]) & (mirrored <= box[1])).all(1))


def classify_regions(model: AnatomyModel, canonical: np.ndarray) -> np.ndarray:
    names, boxes = zip(*model.region_boxes, strict=True)
    return np.select([is_in_box(canonical, box) for box in boxes], names, "")


def _select_input(ct: Image) -> Image:
    return subsample_scan(ct, load_anatomy_model().spacing_mm)


_get_cached_anatomy = cache_per_image(lambda ct: predict_anatomy(ct, load_anatomy_model()), _select_input)


def locate_anatomy(ct: Image) -> Anatomy:
    """Run the shipped anatomy model on `ct`. The result is cached per image."""
    return _get_cached_anatomy(ct)


def predict_anatomy(ct: Image, model: AnatomyModel) -> Anatomy:
    return _predict_on_grid(resample_scan(ct, model.spacing_mm, model.axial_shape), model)


def _predict_on_grid(hu: Image, model: AnatomyModel) -> Anatomy:
    coarse = Image(downsample_volume(hu.array), get_downsampled_matrix(hu))
    coarse_body, canonical = _run_coordinate_network(coarse, model)
    affine, residual = fit_smooth_field(coarse_body, canonical)
    upsampled = upsample_volume(np.stack([coarse_body.array, *residual]))[:, : len(coarse.array)]
    body, residual = coarse.with_array(upsampled[0]), upsampled[1:]
    canonical = np.moveaxis(compute_voxel_centers(body) @ affine[:3] + affine[3], -1, 0) + residual
    jacobian = (affine[:3].T @ body.ijk_to_ras[:3, :3])[:, ::-1]
    residual += register_to_atlas(model.atlas, hu.array, canonical, body.array > 0.5, jacobian)
    return Anatomy(model, hu, body, affine, residual)


def compute_voxel_centers(image: Image) -> np.ndarray:
    """Return the RAS position of each voxel, as (k, j, i, 3)."""
    return image.to_ras(np.moveaxis(np.indices(image.array.shape)[::-1], 0, -1))


def _run_coordinate_network(hu: Image, model: AnatomyModel) -> tuple[Image, np.ndarray]:
    """Return the body fraction and the canonical coordinates (3, k, j, i), at half the resolution of `hu`."""
    slice_count, *axial_shape = hu.array.shape
    padded_count = max(_MIN_SLICE_MULTIPLES, -(-slice_count // model.slice_multiple)) * model.slice_multiple
    offset = (padded_count - slice_count) // 4  # in output slices
    padded = crop_with_padding(hu.array, (-2 * offset, 0, 0), (padded_count, *axial_shape))
    output = model.coordinate_network(padded[None, None])[0][0, :, offset : offset + (slice_count + 1) // 2]
    body_fraction = expit(output[3])
    if slice_count % 2:  # half of the last output slice is padding
        body_fraction[-1] = np.minimum(2 * body_fraction[-1], 1)
    return Image(body_fraction, get_downsampled_matrix(hu)), output[:3]


def fit_smooth_field(body: Image, canonical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split `canonical` (3, k, j, i) into an affine map and a smoothed residual, both weighted by `body`.

    The network is trained only inside the body. Outside it, the residual decays to 0.
    """
    weight = body.array**2 + 1e-6
    ras = compute_voxel_centers(body).reshape(-1, 3)
    # The displacement is fitted, with a small ridge term, so that a single slice gives a scale of 1 along S.
    displacement = canonical.reshape(3, -1).T - ras
    center = np.average(ras, axis=0, weights=weight.ravel())
    design = np.column_stack([ras - center, np.ones(len(ras))])
    weighted = design.T * (weight.ravel() / weight.sum())
    solution = np.linalg.solve(weighted @ design + np.diag([1.0, 1.0, 1.0, 0.0]), weighted @ displacement)
    residual = (displacement - design @ solution).T.reshape(canonical.shape)
    smoothed = ndi.gaussian_filter(np.stack([*(residual * weight), weight]), _SMOOTHING_VOXELS, axes=(1, 2, 3))
    affine = np.vstack([solution[:3] + np.eye(3), solution[3] - center @ solution[:3]])
    return affine, smoothed[:3] / (smoothed[3] + 1e-3)
