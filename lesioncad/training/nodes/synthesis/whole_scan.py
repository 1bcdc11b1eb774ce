"""Simulated nodes in a whole scan, for calibration and evaluation."""

import numpy as np
import torch

from lesioncad.findings.measurement import measure
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_centroid
from lesioncad.training.nodes.data.conversion import Annotation
from lesioncad.training.nodes.data.shard_format import PointKind, ScanShard, SiteGroup
from lesioncad.training.nodes.synthesis.lesions import Lesions, create_lesions
from lesioncad.training.nodes.synthesis.rendering import render_lesions
from lesioncad.training.nodes.synthesis.scan_store import ScanStore

_TRIALS_PER_NODE = 12
_MARGIN_MM = 14  # around a node, in which displaced tissue blends back into the scan


def insert_nodes(
    shard: ScanShard, node_count: int, seed: int, occupied: np.ndarray | None = None
) -> tuple[Image, list[tuple[SiteGroup, Annotation]]]:
    """Return the scan of `shard` with up to `node_count` separate, visible nodes, and each one's group and mask.

    `occupied` has rows of `write_points` that the nodes keep clear of.
    """
    image = Image(shard.hu.copy(), shard.metadata["ijk_to_ras"])
    store, scan = ScanStore([shard], {}, "cpu"), torch.zeros(1, dtype=torch.long)
    balls = [(torch.tensor(row[:3]), float(row[3])) for row in (() if occupied is None else occupied)]
    nodes: list[tuple[SiteGroup, Annotation]] = []
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        is_nodal = torch.tensor([group < SiteGroup.OTHER_FAT for group in SiteGroup])
        scans, groups, seeds = store.sample_sites(_TRIALS_PER_NODE * node_count, is_nodal)
        for index in range(len(scans)):
            lesion = create_lesions(store, scan, groups[index, None, None], seeds[index, None, None])
            center, radius = lesion.seed[0, 0], float(lesion.radii.max())
            is_inside = radius / 2 < center[2] < store.extent[0, 2] - radius / 2
            is_clear = all((center - other).norm() > radius + other_radius + 4 for other, other_radius in balls)
            if is_inside and is_clear and lesion.is_visible and groups[index] < SiteGroup.OTHER_FAT:
                mask = _render_node(image, store, lesion, radius)
                if mask.array.any():
                    annotation = Annotation(
                        PointKind.NODE, compute_centroid(mask), measure(mask, mask.array).short_axis_mm, mask
                    )
                    nodes.append((SiteGroup(int(groups[index])), annotation))
                    balls.append((center, radius + _MARGIN_MM / 2))
            if len(nodes) == node_count:
                break
    return image, nodes


def _render_node(image: Image, store: ScanStore, lesion: Lesions, radius: float) -> Image:
    """Blend `lesion` into `image` in place, and return its mask."""
    center, half_width = lesion.seed[0, 0].numpy(), radius + _MARGIN_MM
    low, high = ((center + sign * half_width) / image.spacing for sign in (-1, 1))
    box = tuple(map(slice, low.clip(0).astype(int)[::-1], np.minimum(high[::-1] + 1, image.array.shape).astype(int)))
    position = torch.tensor(np.moveaxis(np.mgrid[box][::-1], 0, -1) * image.spacing, dtype=torch.float32)[None]
    scan, is_active = torch.zeros(1, dtype=torch.long), torch.ones(1, 1, dtype=torch.bool)
    rendering = render_lesions(store, scan, position, lesion, is_active)
    weight = ((half_width - (position[0] - lesion.seed[0, 0]).norm(dim=-1)) / (_MARGIN_MM / 2)).clamp(0, 1)
    image.array[box] = torch.tensor(image.array[box]).float().lerp(rendering.hu[0], weight).round().numpy()
    return image.crop(box).with_array(rendering.opacities[0][0].numpy() > 0.5)
