"""The tile clustering of a mammogram, as a label map node of its review."""

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.mammo.tile_clustering import BACKGROUND, TISSUE
from lesioncad.scene import volumes
from lesioncad.scene.review_nodes import ReviewNodes, get_node_name
from lesioncad.scene.volumes import Node

_ROLE = "clusters"
_COLOR_COUNT = 255


def get_cluster_map(nodes: ReviewNodes) -> Node | None:
    return nodes.get_node(_ROLE)


def set_cluster_map(nodes: ReviewNodes, labels: Image) -> Node:
    """Create or update the label map from `labels`, an Image with one cluster label per tile."""
    node = get_cluster_map(nodes)
    if node is None:
        node = nodes.add_node(_ROLE, "vtkMRMLLabelMapVolumeNode", f"{get_node_name(nodes.volume)} clusters")
        node.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeRandom")
    # Background and bulk tissue are transparent. Labels beyond the color table wrap around.
    color_indices = np.where(np.isin(labels.array, (BACKGROUND, TISSUE)), 0, (labels.array - 1) % _COLOR_COUNT + 1)
    volumes.set_image(node, labels.with_array(color_indices.astype(np.uint8)))
    return node
