"""Where lesions are simulated in a scan. These rules place training examples; inference never uses them."""

import numpy as np
from scipy import ndimage as ndi

from lesioncad.training.nodes.data.shard_format import SiteGroup

_SITES_PER_GROUP = 400
_MAX_AIRWAY_ML = 130
_MIN_LUNG_AREA_MM2 = 9000  # in one slice of a scan that shows the chest


def segment_body(hu: np.ndarray) -> np.ndarray:
    """Return the body with its lungs and without the table, for `hu` [k, j, i] with pixels of about 2.5 mm."""
    tissue = ndi.maximum_filter(ndi.minimum_filter(hu > -400, (1, 3, 3)), (1, 3, 3))
    components, _ = ndi.label(tissue)
    sizes = np.bincount(components[tissue])
    body = tissue & (sizes > 0.1 * sizes.max())[components]
    return np.stack([ndi.binary_fill_holes(plane) for plane in body])


def segment_airways(hu: np.ndarray, body: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the trachea and main bronchi, or an empty mask. `spacing` is in mm along k, j and i."""
    air = (hu < -500) & body
    seed = _find_trachea(air, body, spacing)
    airways = np.zeros_like(air)
    if seed is None:
        return airways
    for threshold in (-940, -900, -850, -780):
        components, _ = ndi.label((hu < threshold) & body)
        hits = components[seed & (components > 0)]
        grown = components == np.bincount(hits).argmax() if len(hits) else airways
        if grown.sum() * spacing.prod() > 1000 * _MAX_AIRWAY_ML:  # it has leaked into a lung
            break
        airways = grown
    return ndi.binary_dilation(airways | seed) & (hu < -250)


def _find_trachea(air: np.ndarray, body: np.ndarray, spacing: np.ndarray) -> np.ndarray | None:
    """Return the longest chain of small air cross-sections near the midline at the level of the upper lungs."""
    area = air.sum((1, 2)) * spacing[1:].prod()
    if area.max() < _MIN_LUNG_AREA_MM2 / 2:
        return None
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndi.generate_binary_structure(2, 1)
    sections, _ = ndi.label(air, in_plane)
    is_small = np.bincount(sections.ravel()) * spacing[1:].prod() < 650
    midline = np.average(np.arange(air.shape[2]), weights=body.sum((0, 1)))
    candidates = is_small[sections] & air & (np.abs(np.arange(air.shape[2]) - midline) * spacing[2] < 45)
    candidates[: area.argmax()] = False
    chains, count = ndi.label(candidates)
    if not count:
        return None
    trachea = chains == np.bincount(chains[candidates]).argmax()
    is_long = trachea.any((1, 2)).sum() * spacing[0] > 35 and trachea.sum() * spacing.prod() > 2500
    return trachea if is_long else None


def sample_sites(
    hu: np.ndarray, body: np.ndarray, airways: np.ndarray, spacing: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return rows of a position in mm along i, j and k, and a SiteGroup. The arrays have pixels of about 2.5 mm."""
    rows = []
    for group, weight in _compute_site_weights(hu, body, airways, spacing).items():
        indices = np.flatnonzero(weight > 0.02)
        if len(indices) * spacing.prod() > 500:
            probability = weight.ravel()[indices].astype(float)
            chosen = rng.choice(indices, _SITES_PER_GROUP, p=probability / probability.sum())
            positions = (np.transpose(np.unravel_index(chosen, hu.shape)) * spacing)[:, ::-1]
            rows.append(np.column_stack([positions, np.full(len(chosen), group)]))
    return np.concatenate([np.empty((0, 4)), *rows]).astype(np.float32)


def _compute_site_weights(
    hu: np.ndarray, body: np.ndarray, airways: np.ndarray, spacing: np.ndarray
) -> dict[SiteGroup, np.ndarray]:
    z, y, x = np.ix_(*(np.arange(size) * step for size, step in zip(hu.shape, spacing, strict=True)))

    def compute_local_mean(values: np.ndarray, width_mm: float) -> np.ndarray:
        return ndi.uniform_filter(values.astype(np.float32), (2 * (width_mm / spacing / 2).round() + 1).astype(int))

    is_air = (hu < -400) & body & ~airways
    is_fat = (hu > -150) & (hu < -10) & body & (compute_local_mean(is_air, 5) < 0.05)
    # Stations with little fat are diseased as often as those with much.
    fat = is_fat / (0.12 + compute_local_mean(is_fat, 15)) * (compute_local_mean(hu > 350, 10) < 0.1)
    depth = np.stack([ndi.distance_transform_edt(plane, spacing[1:]) for plane in body]).astype(np.float32)
    # The deepest part of a slice is its center, which lies at about the front of the spine.
    core = depth**4 + 1e-6
    center_x, center_y = (
        ndi.gaussian_filter1d((core * axis).sum((1, 2)) / core.sum((1, 2)), 15 / spacing[0])[:, None, None]
        for axis in (x, y)
    )
    lateral, posterior = np.abs(x - center_x), y - center_y
    lung = compute_local_mean(is_air & (hu > -960), 20) > 0.6
    lung_fraction = ndi.uniform_filter1d(lung.sum((1, 2)) / (body.sum((1, 2)) + 1), 3)
    lung_z = z.ravel()[_find_longest_run(lung_fraction > 0.04)]
    has_lung = len(lung_z) > 0 and (airways.any() or lung_z[-1] > z.max() - 15)
    lung_base = lung_z[0] if has_lung else z.max()

    is_soft = (hu > 15) & (hu < 200)
    weights = {
        SiteGroup.OTHER_FAT: fat * (depth > 8) * _gaussian(posterior.clip(0), 50),
        SiteGroup.LUNG: (is_air & (compute_local_mean(is_air, 20) > 0.5) & (z >= lung_base) & (lateral > 45))
        * has_lung,
        SiteGroup.ORGAN: (compute_local_mean(is_soft, 20) > 0.93) * (z < lung_base + 50) * (depth > 20),
    }
    below_diaphragm = lung_base + 25 - z
    abdomen = fat * (below_diaphragm > 0) * (depth > 25)
    weights[SiteGroup.RETROPERITONEUM] = (
        abdomen * (below_diaphragm < 290) * _gaussian(lateral, 26) * _gaussian(posterior + 5, 22)
    )
    weights[SiteGroup.MESENTERY] = (
        abdomen * (below_diaphragm < 290) * _gaussian(lateral, 42) * _gaussian(posterior + 40, 22)
    )
    weights[SiteGroup.PELVIS] = (
        fat * (below_diaphragm > 250) * (depth > 10) * _gaussian(lateral - 55, 22) * _gaussian(posterior + 25, 35)
    )
    if not (airways.any() and has_lung):
        return weights

    carina_z, carina_y, carina_x = _find_carina(airways, spacing)
    apex = max(lung_z[-1], carina_z + 40)
    distance = ndi.distance_transform_edt(~airways, spacing).astype(np.float32)
    lateral, posterior, height = np.abs(x - carina_x), y - carina_y, z - carina_z
    has_lung_on_both_sides = np.maximum.accumulate(lung, 2) & np.maximum.accumulate(lung[..., ::-1], 2)[..., ::-1]
    in_mediastinum = (posterior < 30) & (lateral < 55) & (depth > 22) & (has_lung_on_both_sides | (distance < 25))
    is_interface = (hu > -450) & (hu < 90) & (ndi.minimum_filter(hu, 3) < -60) & ~airways
    weights[SiteGroup.PARATRACHEAL] = (
        fat * in_mediastinum * _gaussian(distance - 6, 5) * (height > -12) * (z < apex - 5)
    )
    weights[SiteGroup.MEDIASTINUM] = fat * in_mediastinum * _gaussian(distance, 35) * (z > lung_base) * (z < apex - 5)
    weights[SiteGroup.SUBCARINAL] = (
        ((hu > -200) & (hu < 45) & (distance > 2))
        * _gaussian(x - carina_x + 3, 8)
        * _gaussian(posterior + 1, 5)
        * _gaussian(height + 17, 7)
        * np.where(hu < 15, 1, 0.3)
    )
    weights[SiteGroup.HILUM] = (
        (is_interface & (compute_local_mean(hu > -200, 15) > 0.35))
        * _gaussian(distance - 4, 9)
        * _gaussian(lateral - 43, 13)
        * _gaussian(height + 24, 20)
        * (np.abs(posterior) < 24)
    )
    weights[SiteGroup.NECK] = (
        fat * (depth > 10) * _gaussian(z - apex - 10, 22) * _gaussian(lateral - 35, 20) * _gaussian(posterior + 12, 18)
    )
    weights[SiteGroup.AXILLA] = (
        (fat * (depth > 14) * ~has_lung_on_both_sides * (lateral > 70))
        * _gaussian(z - apex + 45, 28)
        * _gaussian(lateral - 120, 30)
        * _gaussian(posterior + 12, 22)
    )
    return weights


def _find_carina(airways: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the position in mm along k, j and i at which the airways become wider than a trachea."""
    columns = np.asarray(airways.any(1))
    widths = columns.shape[1] - columns.argmax(1) - columns[:, ::-1].argmax(1)
    is_trachea = columns.any(1) & (widths * spacing[2] < 46)
    slice_index = _find_longest_run(is_trachea)[0] if is_trachea.any() else airways.sum((1, 2)).argmax()
    return np.array([slice_index, *np.argwhere(airways[slice_index]).mean(0)]) * spacing


def _find_longest_run(flags: np.ndarray) -> np.ndarray:
    runs, count = ndi.label(flags)
    return np.flatnonzero(runs == np.bincount(runs[flags]).argmax()) if count else np.empty(0, int)


def _gaussian(offset_mm: np.ndarray, sigma_mm: float) -> np.ndarray:
    return np.exp(-0.5 * (offset_mm / sigma_mm) ** 2, dtype=np.float32)
