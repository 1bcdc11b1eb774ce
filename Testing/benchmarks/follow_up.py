"""Tracking accuracy on deformed copies of real CTs with simulated nodes that grow, shrink, vanish and appear.

python -m Testing.benchmarks.follow_up DATA [--split train] [--step N]
"""

import argparse
import csv
import time
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

import lesioncad
from lesioncad import Finding, Image
from lesioncad.follow_up.sampling import get_voxel_positions

NODE_COUNT = 12
SCALES = (1.4, 0.6, 1.0, 0.0)  # of the diameter, in turn
SLICE_MM, PIXEL_MM = 3.0, 1.2
WARP_MM, WARP_PERIOD_MM = 5, 220


class Deformation:
    """A rotation of up to 6 degrees about each axis, a translation, and a sinusoidal warp along each axis."""

    def __init__(self, center, rng):
        self.center, self.new_center = center, center + rng.uniform(-500, 500, 3)
        self.rotation = Rotation.from_euler("xyz", rng.uniform(-6, 6, 3), degrees=True).as_matrix()
        self.phases = rng.uniform(0, 2 * np.pi, 3)

    def to_prior(self, points):
        offsets = (points - self.new_center) @ self.rotation
        warp = WARP_MM * np.sin(2 * np.pi / WARP_PERIOD_MM * offsets[..., [2, 0, 1]] + self.phases)
        return self.center + offsets + warp

    def to_follow_up(self, point):
        estimate = self.new_center
        for _ in range(20):
            estimate = estimate + self.rotation @ (point - self.to_prior(estimate))
        return estimate


def deform_scan(ct, deformation):
    """Return `ct` deformed, on other voxels, and with 10% less coverage."""
    spacing = np.array([-PIXEL_MM, -PIXEL_MM, SLICE_MM])
    counts = (np.ptp(ct.get_corners(), axis=0) * (0.9, 0.9, 0.9) / np.abs(spacing)).astype(int)
    matrix = np.diag([*spacing, 1])
    matrix[:3, 3] = deformation.new_center - spacing * counts / 2
    deformed = Image(np.empty(counts[::-1], np.int16), matrix)
    for k in range(counts[2]):
        positions = get_voxel_positions(deformed.crop((slice(k, k + 1), slice(None), slice(None))))
        indices = np.moveaxis(ct.to_ijk(deformation.to_prior(positions)), -1, 0)[::-1]
        deformed.array[k] = ndi.map_coordinates(ct.array, indices, order=1, mode="nearest")[0]
    return deformed


def choose_sites(ct, rng):
    """Return points in fat near the scan's axis, 35 mm apart."""
    center, extent = ct.get_corners().mean(0), np.ptp(ct.get_corners(), axis=0)
    points = center + rng.uniform(-1, 1, (20_000, 3)) * (70, 70, 0.35 * extent[2])
    probes = points[:, None] + 4 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    hu = ndi.map_coordinates(ct.array, np.moveaxis(ct.to_ijk(probes), -1, 0)[::-1], order=0)
    sites = []
    for point in points[((hu > -160) & (hu < -30)).all(1)]:
        if len(sites) < NODE_COUNT and all(np.linalg.norm(point - site) > 35 for site in sites):
            sites.append(point)
    return sites


def insert_node(ct, center, semi_axes_mm, hu, rng):
    """Blend an ellipsoid into `ct`, in place, and return its mask."""
    block = ct.crop(ct.compute_bounding_box([center - 25, center + 25]))
    radius = np.linalg.norm((get_voxel_positions(block) - center) / semi_axes_mm, axis=-1)
    opacity = np.clip((1 - radius) * semi_axes_mm.mean() / 1.5 + 0.5, 0, 1)
    block.array[:] = (1 - opacity) * block.array + opacity * rng.normal(hu, 15, radius.shape)
    return block.with_array(radius <= 1)


def evaluate_scan(ct, seed=0):
    """Return the (expected, actual) outcome of each node, and the CPU seconds of tracking."""
    rng = np.random.default_rng(seed)
    deformation = Deformation(ct.get_corners().mean(0), rng)
    prior_ct, follow_up = ct.with_array(ct.array.copy()), deform_scan(ct, deformation)
    priors, masks = [], []
    for index, site in enumerate(choose_sites(ct, rng)):
        semi_axes_mm, scale = rng.uniform(5, 8) * rng.uniform(1, 1.3, 3), SCALES[index % len(SCALES)]
        if index % 3 == 0:  # an unchanged neighbor, 2 mm from the node at its largest
            neighbor = site + np.array([semi_axes_mm[0] * max(scale, 1) + 7, 0, 0])
            insert_node(prior_ct, neighbor, np.full(3, 5.0), 60, rng)
            insert_node(follow_up, deformation.to_follow_up(neighbor), np.full(3, 5.0), 60, rng)
        if index % 5 == 2:  # a new neighbor
            neighbor = site - np.array([semi_axes_mm[0] * max(scale, 1) + 7, 0, 0])
            insert_node(follow_up, deformation.to_follow_up(neighbor), np.full(3, 5.0), 60, rng)
        priors.append(Finding.from_mask("node", None, prior_ct, insert_node(prior_ct, site, semi_axes_mm, 60, rng)))
        center = deformation.to_follow_up(site)
        masks.append(insert_node(follow_up, center, scale * semi_axes_mm, 60, rng) if scale else None)
    start_s = time.process_time()
    matches = lesioncad.match_findings(prior_ct, priors, follow_up)
    elapsed_s = time.process_time() - start_s
    return [classify_match(match, mask) for match, mask in zip(matches, masks, strict=True)], elapsed_s


def classify_match(match, mask):
    """A finding is the right node if its interior point lies in the simulated mask."""
    expected = "vanished" if mask is None else "present"
    if match.finding is None:
        return expected, match.status
    index = None if mask is None else mask.find_voxel_index(match.finding.ras)
    return expected, f"{match.status}, {'right' if index and mask.array[index] else 'wrong'} node"


def list_scans(data_directory, split):
    """Return the directory of one scan for each patient of `split`: the first with slices of at most 3.3 mm."""
    with (data_directory / "ct-public.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split and float(row["slice_mm"]) <= 3.3]
    names = {row["patient"]: row["name"] for row in reversed(rows)}
    return [data_directory / "ct-public" / name for name in sorted(names.values())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--step", type=int, default=1, help="use every Nth patient")
    arguments = parser.parse_args()
    totals = Counter()
    for seed, path in enumerate(list_scans(arguments.data_directory, arguments.split)[:: arguments.step]):
        outcomes, elapsed_s = evaluate_scan(lesioncad.read_ct(path), seed)
        failures = [(index, *outcome) for index, outcome in enumerate(outcomes) if not is_correct(*outcome)]
        print(f"{path.name}: {len(outcomes)} nodes in {elapsed_s:.1f} CPU s; failures: {failures}", flush=True)
        totals.update(outcomes)
    for (expected, actual), count in sorted(totals.items()):
        print(f"{expected}: {actual}: {count}")
    print(f"correct: {sum(count for outcome, count in totals.items() if is_correct(*outcome))} of {totals.total()}")


def is_correct(expected, actual):
    """A vanished node must get no finding."""
    return actual.endswith("right node") if expected == "present" else not actual.endswith("wrong node")


if __name__ == "__main__":
    main()
