"""From a mask to a node finding."""

from typing import Any

from lesioncad.findings.finding import Finding, Origin
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_centroid
from lesioncad.nodes.localizer import Anatomy, suggest_station


def create_node_finding(ct: Image, anatomy: Anatomy, mask: Image, score: float, origin: Origin) -> Finding:
    """Measure `mask`, and add its body region and suggested station."""
    center = compute_centroid(mask)
    region = str(anatomy.get_regions(center[None])[0])
    fields: dict[str, Any] = {"region": region, "suggested_station": suggest_station(anatomy, center)}
    return Finding.from_mask("node", score, ct, mask, origin=origin, in_region=anatomy.is_in_torso(center)[0], **fields)
