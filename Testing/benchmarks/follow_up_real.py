"""Tracking error on real pairs of scans, at the model-labelled points of follow_up_points.csv (RAS, mm).

python -m Testing.benchmarks.follow_up_real DATA [--images DIRECTORY]
"""

import argparse
import csv
from itertools import groupby
from pathlib import Path

import numpy as np
import PIL.Image
from scipy import ndimage as ndi

import lesioncad
from lesioncad import Finding
from lesioncad.follow_up.sampling import create_grid, get_voxel_positions
from lesioncad.imaging.masks import compute_centroid, contains_points

MAX_ERROR_MM = 10
LANDMARK_RADIUS_MM = 4
TILE_PIXELS, TILE_MM = 160, 80


def get_point(row, prefix=""):
    return np.array([float(row[prefix + axis]) for axis in "ras"])


def create_prior_finding(ct, row):
    """Click a node or a lesion, as a reader would. A landmark is a small sphere."""
    point = get_point(row, "prior_")
    if row["kind"] != "landmark":
        finding = (lesioncad.node_at if row["kind"] == "node" else lesioncad.segment_lesion)(ct, point)
        if finding is not None:
            return finding
    block = ct.crop(ct.compute_bounding_box([point - LANDMARK_RADIUS_MM, point + LANDMARK_RADIUS_MM]))
    mask = block.with_array(np.linalg.norm(get_voxel_positions(block) - point, axis=-1) <= LANDMARK_RADIUS_MM)
    return Finding.from_mask("node" if row["kind"] == "node" else "lesion", None, ct, mask)


def compute_errors_mm(row, match):
    """Return the error of the registered point, and that of the tracked finding's centroid, or inf without one."""
    registered = match.expected_ras + get_point(row, "prior_") - match.prior.ras
    tracked = compute_centroid(match.finding.outline) if match.finding else np.inf
    return tuple(float(np.linalg.norm(point - get_point(row))) for point in (registered, tracked))


def render_tile(ct, center, finding):
    """Return the axial slice through `center`, with the contour of `finding` and a dot at `center`."""
    grid = create_grid(center, np.array([TILE_MM / 2, TILE_MM / 2, 0]), TILE_MM / TILE_PIXELS)
    positions = get_voxel_positions(grid)[0, ::-1, ::-1]
    hu = ndi.map_coordinates(ct.array, np.moveaxis(ct.to_ijk(positions), -1, 0)[::-1], order=1, cval=-1000)
    tile = np.repeat(np.interp(hu, (-1000, -150, 300), (0, 60, 255)).astype(np.uint8)[..., None], 3, -1)
    if finding:
        is_inside = contains_points(finding.outline, positions.reshape(-1, 3)).reshape(hu.shape)
        tile[is_inside & ~ndi.binary_erosion(is_inside)] = 255, 190, 25
    tile[np.linalg.norm(positions - center, axis=-1) < 1] = 255, 0, 0
    return tile


def save_pair_image(path, prior_ct, ct, rows, matches):
    """Write a column for each point: the prior, the labelled position, and the tracked or registered one."""
    columns = []
    for row, match in zip(rows, matches, strict=True):
        position = np.array(match.finding.ras if match.finding and row["kind"] != "landmark" else match.expected_ras)
        finding = match.finding if row["kind"] != "landmark" else None
        tiles = (prior_ct, get_point(row, "prior_"), match.prior), (ct, get_point(row), None), (ct, position, finding)
        columns.append(np.vstack([render_tile(*tile) for tile in tiles]))
    PIL.Image.fromarray(np.hstack(columns)).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--images", type=Path)
    arguments = parser.parse_args()
    with Path(__file__).with_name("follow_up_points.csv").open() as file:
        all_rows = list(csv.DictReader(file))
    errors_mm = {"lesions": [], "landmarks": []}
    for names, group in groupby(all_rows, lambda row: (row["prior"], row["current"])):
        rows = list(group)
        prior_ct, ct = (lesioncad.read_ct(arguments.data_directory / "ct-public" / name) for name in names)
        matches = lesioncad.match_findings(prior_ct, [create_prior_finding(prior_ct, row) for row in rows], ct)
        for row, match in zip(rows, matches, strict=True):
            registered_mm, tracked_mm = compute_errors_mm(row, match)
            is_landmark = row["kind"] == "landmark"
            errors_mm["landmarks" if is_landmark else "lesions"].append(registered_mm if is_landmark else tracked_mm)
            details = "" if is_landmark else f", tracked {tracked_mm:.1f} mm, {match.status} {match.reason}"
            print(f"{names[1]}, {row['name']}: registered {registered_mm:.1f} mm{details}", flush=True)
        if arguments.images:
            save_pair_image(arguments.images / f"{'-'.join(names)}.png", prior_ct, ct, rows, matches)
    for name, values in (errors_mm | {"all": [*errors_mm["lesions"], *errors_mm["landmarks"]]}).items():
        hit_count = sum(value <= MAX_ERROR_MM for value in values)
        print(f"{name}: {hit_count} of {len(values)} within {MAX_ERROR_MM} mm, median {np.median(values):.1f} mm")


if __name__ == "__main__":
    main()
