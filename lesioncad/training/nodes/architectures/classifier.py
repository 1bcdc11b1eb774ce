"""The false-positive classifier: one 2D backbone for slabs in three planes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, relu

from lesioncad.training.nodes.architectures.backbone import SlabBackbone

_FEATURE_COUNT = 128


class FalsePositiveClassifier(nn.Module):
    """Maps [batch, plane, channel, row, column] to the logit that the object at the center is a node."""

    def __init__(self, plane_size: int) -> None:
        super().__init__()
        self.backbone = SlabBackbone()
        self.plane = nn.Linear(112 * (plane_size // 16) ** 2, _FEATURE_COUNT)
        self.join = nn.Linear(2 * _FEATURE_COUNT, _FEATURE_COUNT)
        self.score = nn.Linear(_FEATURE_COUNT, 1)

    def forward(self, slabs: Tensor) -> Tensor:
        _, features = self.backbone.encode_late(self.backbone.encode_early(slabs.flatten(0, 1)))
        features = dropout(features.permute(0, 2, 3, 1).flatten(1), 0.1, self.training)
        planes = relu(self.plane(features)).reshape(-1, 3, _FEATURE_COUNT)
        return self.score(relu(self.join(torch.cat([planes[:, 0], planes[:, 1:].mean(1)], 1))))[:, 0]
