"""All training scans in flat tensors, so that one gather samples a batch of patches from different scans."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from lesioncad.training.compilation import compile_on_gpu
from lesioncad.training.nodes.data.shard_format import ScanShard, SiteGroup
from lesioncad.training.nodes.synthesis.random_values import sample_index

# The relative frequency of simulated lesions in each SiteGroup.
_GROUP_WEIGHTS = (7, 6, 16, 12, 9, 21, 15, 3, 7, 1, 4, 2)
_ABDOMINAL_GROUPS = [SiteGroup.RETROPERITONEUM, SiteGroup.MESENTERY, SiteGroup.PELVIS]
_CONTRAST_WEIGHT = 3.5  # most scans that are read for nodes are enhanced, and most public ones are not
_SITE_COUNT = 400


class ScanStore:
    """Per-scan attributes are tensors whose first axis is the scan."""

    def __init__(self, shards: Sequence[ScanShard], points: Mapping[str, np.ndarray], device: str) -> None:
        def to_tensor(values: object, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.as_tensor(np.asarray(values), dtype=dtype, device=device)

        self.names = [shard.metadata["name"] for shard in shards]
        self._hu = torch.cat([to_tensor(shard.hu.ravel(), torch.int16) for shard in shards])
        self._labels = torch.cat([to_tensor(shard.labels.ravel(), torch.uint8) for shard in shards])
        self._offset = to_tensor(np.cumsum([0, *(shard.hu.size for shard in shards[:-1])]), torch.int64)
        self._shape = to_tensor([shard.hu.shape[::-1] for shard in shards], torch.int64)
        self.spacing = to_tensor([shard.metadata["spacing_mm"] for shard in shards])
        self.extent = (self._shape - 1) * self.spacing
        self.noise_hu = to_tensor([shard.metadata["noise_hu"] for shard in shards])
        self.is_fully_annotated = to_tensor([shard.metadata["is_fully_annotated"] for shard in shards], torch.bool)
        soft_tissue_hu, is_enhanced = np.transpose([_measure_enhancement(shard.hu) for shard in shards])
        self.soft_tissue_hu = to_tensor(soft_tissue_hu)
        self.is_enhanced = to_tensor(is_enhanced, torch.bool)

        sites = np.zeros((len(shards), len(SiteGroup), _SITE_COUNT, 3), np.float32)
        has_group = np.zeros(sites.shape[:2])
        for index, shard in enumerate(shards):
            for group in np.unique(shard.sites[:, 3]).astype(int):
                sites[index, group] = np.resize(shard.sites[shard.sites[:, 3] == group, :3], (_SITE_COUNT, 3))
                has_group[index, group] = 1
        series_counts = Counter(shard.metadata["patient"] for shard in shards if len(shard.sites))
        scan_weight = np.where(is_enhanced, _CONTRAST_WEIGHT, 1) * has_group.any(1)
        scan_weight /= [max(1, series_counts[shard.metadata["patient"]]) ** 0.5 for shard in shards]
        joint = has_group * scan_weight[:, None]
        # A chest scan shows only the top of the abdomen, so whole abdomens count for more.
        joint[:, _ABDOMINAL_GROUPS] *= (sites[..., 2].std(2)[:, _ABDOMINAL_GROUPS] + 1) ** 2
        self.sites = to_tensor(sites)
        self.group_weight = to_tensor(has_group * _GROUP_WEIGHTS)
        self.scan_weight = to_tensor(scan_weight)
        self._joint_weight = to_tensor(joint / joint.sum(0).clip(1e-9) * _GROUP_WEIGHTS)
        self.set_points([points.get(name, np.empty((0, 6))) for name in self.names])

    def set_points(self, tables: Sequence[np.ndarray]) -> None:
        """Store each scan's rows of `write_points` as `points` [scan, row, 6]. Padding has the kind -1."""
        padded = np.tile(np.array([-1e4, -1e4, -1e4, 1, -1, 0]), (len(tables), max(1, *map(len, tables)), 1))
        for target, table in zip(padded, tables, strict=True):
            target[: len(table)] = table
        self.points = torch.as_tensor(padded, dtype=torch.float32, device=self._hu.device)

    def get_volume(self, scan_index: int) -> Tensor:
        shape = self._shape[scan_index].flip(0)
        return self._hu[self._offset[scan_index] :][: shape.prod()].reshape(shape.tolist())

    def sample_sites(self, count: int, group_factor: Tensor | float = 1) -> tuple[Tensor, Tensor, Tensor]:
        """Return the scan index, SiteGroup and position of `count` random sites."""
        choice = sample_index((self._joint_weight * group_factor).flatten().expand(count, -1))
        scan, group = choice // len(SiteGroup), choice % len(SiteGroup)
        return scan, group, self.sites[scan, group, torch.randint_like(scan, _SITE_COUNT)]

    def sample_hu(self, scan: Tensor, position: Tensor) -> Tensor:
        """Interpolate trilinearly at `position` [batch, ..., 3] in `scan` [batch]. The edge voxels repeat."""
        return _interpolate(self._hu, position, self.spacing[scan], self._shape[scan], self._offset[scan])

    def sample_labels(self, scan: Tensor, position: Tensor) -> Tensor:
        """Return the label of the nearest voxel."""
        shape = self._shape[scan]
        i, j, k = _to_index(position, self.spacing[scan], shape).round().long().unbind(-1)
        flat_index = self._offset[scan, None] + (k * shape[:, 1:2] + j) * shape[:, :1] + i
        return self._labels[flat_index].reshape(position.shape[:-1])


@compile_on_gpu
def _interpolate(voxels: Tensor, position: Tensor, spacing: Tensor, shape: Tensor, offset: Tensor) -> Tensor:
    index = _to_index(position, spacing, shape)
    low = torch.minimum(index.long(), shape[:, None] - 2)
    fraction = (index - low).unbind(-1)
    columns, rows = shape[:, :1], shape[:, 1:2]
    start = offset[:, None] + (low[..., 2] * rows + low[..., 1]) * columns + low[..., 0]
    lines = []
    for k, j in product((0, 1), repeat=2):
        first = start + (k * rows + j) * columns
        lines.append(voxels[first].float().lerp(voxels[first + 1].float(), fraction[0]))
    planes = lines[0].lerp(lines[1], fraction[1]), lines[2].lerp(lines[3], fraction[1])
    return planes[0].lerp(planes[1], fraction[2]).reshape(position.shape[:-1])


def _to_index(position: Tensor, spacing: Tensor, shape: Tensor) -> Tensor:
    index = position.reshape(len(position), -1, 3) / spacing[:, None]
    return torch.minimum(index.clamp(0), shape[:, None] - 1)


def _measure_enhancement(hu: np.ndarray) -> tuple[float, bool]:
    """Return the median HU of soft tissue, and whether the scan seems to be contrast-enhanced."""
    sample = hu[::2, ::3, ::3]
    soft_tissue = sample[(sample > 0) & (sample < 200)]
    return (float(np.median(soft_tissue)), bool((soft_tissue > 80).mean() > 0.22)) if soft_tissue.size else (40, False)
