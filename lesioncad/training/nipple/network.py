"""The nipple network: a U-Net whose coarsest level sees most of the breast's outline."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from lesioncad.training.mammo.layers import UpsamplingBlock, create_convolution

STRIDE = 2
SIZE_MULTIPLE = 32


class NippleNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = 16, 24, 32, 48, 64
        self.stem = create_convolution(2, widths[0], 5, STRIDE)
        self.encoders = nn.ModuleList(
            nn.Sequential(create_convolution(inputs, outputs, stride=2), create_convolution(outputs, outputs))
            for inputs, outputs in pairwise(widths)
        )
        self.decoders = nn.ModuleList(
            UpsamplingBlock(coarse, fine, fine) for coarse, fine in zip(widths[:0:-1], widths[-2::-1], strict=True)
        )
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, image: Tensor) -> Tensor:
        """Map (batch, 1, rows, columns) intensities to logits at `STRIDE`."""
        # The logarithm shows a nipple that is barely brighter than air.
        levels = [self.stem(torch.cat([image - 1, torch.log(image + 0.05)], 1))]
        for encoder in self.encoders:
            levels.append(encoder(levels[-1]))
        features = levels.pop()
        for decoder in self.decoders:
            features = decoder(features, levels.pop())
        return self.head(features)
