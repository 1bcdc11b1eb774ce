"""From a shard back to a labeled CT."""

import numpy as np
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.nodes.resampling import LPS
from lesioncad.training.nodes.data.conversion import Annotation, LabeledScan
from lesioncad.training.nodes.data.shard_format import PointKind, ScanShard


def to_labeled_scan(shard: ScanShard, rows: np.ndarray) -> LabeledScan:
    """Return the scan of `shard`, annotated with its `rows` of `read_points`."""
    metadata = shard.metadata
    ct = Image(shard.hu, metadata["ijk_to_ras"])
    max_label = int(rows[:, 5].max(initial=0))
    boxes = ndi.find_objects(shard.labels, max_label) if max_label else []
    masks = {label: ct.crop(box).with_array(shard.labels[box] == label) for label, box in enumerate(boxes, 1) if box}
    annotations = [
        Annotation(PointKind(int(kind)), ct.ijk_to_ras[:3, 3] + LPS @ position, short_axis_mm, masks.get(int(label)))
        for *position, short_axis_mm, kind, label in rows.tolist()
    ]
    return LabeledScan(
        metadata["name"], metadata["patient"], metadata["split"], ct, annotations, metadata["is_fully_annotated"]
    )
