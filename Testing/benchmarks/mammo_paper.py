"""Reproduces the tables of the chaotic maps paper. Each `evaluate_` function returns {row: value} for one `method`."""

from collections import Counter

import numpy as np
from skimage.measure import label

import lesioncad
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.rules import MIN_DEPTH_MM, find_rule_regions
from lesioncad.mammo.scores import RULES_THRESHOLD
from lesioncad.mammo.tile_clustering import TISSUE
from lesioncad.training import froc
from Testing.benchmarks import mammo_ground_truth as truth


def evaluate_small_masses(data_directory, method):
    """Measure sensitivity to inserted spheres of 1 to 2 mm. Contrast is in median standard deviations of a tile."""
    hit_counts, site_counts = Counter(), Counter()
    for case_index, case in enumerate(case for case in truth.load_mias_cases(data_directory) if case.is_normal):
        breast, rng = find_breast(case.image), np.random.default_rng(case_index)
        depth = np.where(breast.pectoral.array, 0, breast.depth_mm.array)
        zones = {"internal": depth > MIN_DEPTH_MM, "near the border": (depth > 2) & (depth <= MIN_DEPTH_MM)}
        sites = [(zone, rng.choice(np.argwhere(zones[zone]))) for zone in [*["internal"] * 3, "near the border"]]
        points = [breast.mask.to_ras(map_index[::-1]) for _, map_index in sites]
        spheres = sum(_render_sphere(case.image, point, rng.uniform(0.5, 1)) for point in points)
        for contrast in (0, 3, 6, 12):
            image = case.image.with_array(case.image.array + contrast * _compute_tile_deviation(case.image) * spheres)
            clustering = lesioncad.cluster_tiles(image, method=method, breast=breast)
            detected_tiles = sum(
                (tiles for kind, _, tiles in find_rule_regions(clustering) if kind == "mass"), clustering.depth_mm * 0
            )
            for (zone, _), point in zip(sites, points, strict=True):
                row = f"{zone}, contrast {contrast}"
                site_counts[row] += 1
                hit_counts[row] += bool(detected_tiles[clustering.zones.find_voxel_index(point)[1:]])
    return {
        row: _format_fraction(hit_counts[row], site_counts[row]) for row in sorted(site_counts, key=lambda row: row[0])
    }


def evaluate_large_masses(data_directory, method):
    """Measure the Dice of each reference mask with its best-matching connected cluster."""
    automatic_dices, best_dices, detections, plateaus = [], [], [], []
    for case in truth.load_cbis_mass_cases(data_directory):
        clustering = lesioncad.cluster_tiles(case.image, method=method)
        plateaus.append(clustering.plateau is not None)
        regions_by_theta = [
            _label_regions(clustering, theta) for theta in (clustering.theta, *np.arange(0.05, 0.6, 0.05))
        ]
        for mass in case.masses:
            if mass.has_contour:
                coverage = _compute_tile_coverage(clustering, case.image, mass.mask)
                dices = [_compute_best_dice(regions, coverage) for regions in regions_by_theta]
                automatic_dices.append(dices[0])
                best_dices.append(max(dices))
        findings = lesioncad.detect_breast_lesions(
            case.image, 0.75 * RULES_THRESHOLD, method=method, clustering=clustering
        )
        detections.append(case.match_detections(findings, [mass.box for mass in case.masses]))
    names = "no cluster", "Dice under 0.3", "Dice 0.3 to 0.7", "Dice 0.7 and over"
    counts = np.histogram(automatic_dices, [0, 1e-9, 0.3, 0.7, 1])[0]
    return {
        **{name: _format_fraction(count, len(automatic_dices)) for name, count in zip(names, counts, strict=True)},
        "Dice 0.7 and over, at the best threshold for each mass": _format_fraction(
            sum(dice >= 0.7 for dice in best_dices), len(best_dices)
        ),
        "masses detected at 1 and 2 false positives per image": ", ".join(
            f"{sensitivity:.0%}" for sensitivity in froc.compute_sensitivity(detections, [1, 2])
        ),
        "images with a plateau": _format_fraction(sum(plateaus), len(plateaus)),
    }


def evaluate_calcifications_and_normals(data_directory, method):
    overlaps, counts_on_normal_images, detections = [], [], {"masses": [], "clusters": []}
    for case in [*truth.load_mias_cases(data_directory), *truth.load_cbis_cluster_cases(data_directory)]:
        clustering = lesioncad.cluster_tiles(case.image, method=method)
        findings = lesioncad.detect_breast_lesions(case.image, 0, method=method, clustering=clustering)
        regions = [finding for finding in findings if finding.kind == "calcifications"]
        for left, top, right, bottom in np.array(case.cluster_boxes, int):
            overlaps.append(sum(region.mask_on(case.image)[0, top:bottom, left:right].mean() for region in regions))
        if case.is_normal:
            counts_on_normal_images.append(
                [
                    len(findings) - len(regions),
                    len(regions),
                    sum(finding.score >= RULES_THRESHOLD for finding in findings),
                ]
            )
        detections["masses"].append(case.match_detections(findings, [mass.box for mass in case.masses]))
        detections["clusters"].append(case.match_detections(findings, case.cluster_boxes))
    names = "isolated clusters", "large internal clusters", "detections at the default score"
    return {
        "calcification boxes at least 30% covered": _format_fraction(
            sum(fraction >= 0.3 for fraction in overlaps), len(overlaps)
        ),
        "calcification boxes touched": _format_fraction(np.count_nonzero(overlaps), len(overlaps)),
        **{
            f"{kind} detected at 1 false positive per image": f"{froc.compute_sensitivity(images, [1])[0]:.0%}"
            for kind, images in detections.items()
        },
        **{
            f"{name} on a normal image": f"{mean:.1f}"
            for name, mean in zip(names, np.mean(counts_on_normal_images, 0), strict=True)
        },
    }


def _format_fraction(count, total):
    return f"{count} of {total} ({count / total:.0%})"


def _render_sphere(image, ras, radius_mm):
    column, row, _ = image.to_ijk(ras)
    rows, columns = np.indices(image.array.shape[1:], sparse=True)
    return np.sqrt(
        np.maximum(0, 1 - ((rows - row) ** 2 + (columns - column) ** 2) * (image.spacing[0] / radius_mm) ** 2)
    )


def _compute_tile_deviation(image):
    tiles = image.array[0, :1020, :1020].reshape(102, 10, 102, 10)
    return np.median(tiles.std((1, 3))[tiles.mean((1, 3)) > 0.3 * tiles.max()])


def _label_regions(clustering, theta):
    labels = clustering.labels_at(theta)
    return label(np.where(labels > TISSUE, labels, 0), connectivity=2)


def _compute_tile_coverage(clustering, image, mask):
    """Return the fraction of each tile that lies in `mask`, a boolean array of the rows and columns of `image`."""
    ijk = clustering.zones.to_ijk(image.to_ras(np.argwhere(mask[None])[:, ::-1]))
    coverage = np.zeros(clustering.depth_mm.shape)
    np.add.at(coverage, tuple(np.clip(ijk[:, 1::-1].round(), 0, np.subtract(coverage.shape, 1)).astype(int).T), 1)
    return coverage / np.prod(clustering.tile_pixels)


def _compute_best_dice(regions, coverage):
    overlaps, sizes = np.bincount(regions.ravel(), coverage.ravel()), np.bincount(regions.ravel())
    return (2 * overlaps / (sizes + coverage.sum()))[1:].max(initial=0)
