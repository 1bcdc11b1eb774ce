"""3D convolutions that export as 2D ones over a batch of slices, for which ONNX Runtime has much faster kernels.

In training a volume is [batch, channel, k, j, i]. During export the one volume is [k, channel, j, i].
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d, pad

_CHANNEL_BLOCK = 8  # ONNX Runtime computes output channels in blocks of at least this size


def to_layout(volume: Tensor) -> Tensor:
    """Convert [batch, channel, k, j, i] to what the layers take."""
    return volume[0].transpose(0, 1) if torch.onnx.is_in_onnx_export() else volume


def from_layout(volume: Tensor) -> Tensor:
    return volume if volume.ndim == 5 else volume.transpose(0, 1)[None]


class SliceConv(nn.Conv3d):
    """A convolution with a cubic kernel. The slices that an output slice depends on are stacked as its channels."""

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == 5:
            return super().forward(input)
        size, stride, padding = self.kernel_size[0], self.stride[0], int(self.padding[0])
        if stride == 1 and 1 < size <= _CHANNEL_BLOCK // self.out_channels:
            return self._sum_taps(input, size, padding)
        if size > 1:
            padded = pad(input, (0, 0, 0, 0, 0, 0, padding, padding))
            input = torch.cat([padded[tap : tap + 1 - size or None : stride] for tap in range(size)], 1)
        weight = self.weight.transpose(1, 2).reshape(self.out_channels, -1, size, size)
        return conv2d(input, weight, self.bias, stride, padding)

    def _sum_taps(self, slices: Tensor, size: int, padding: int) -> Tensor:
        """Stack the kernel's taps along k as output channels, which fit into one block, and sum them afterwards."""
        taps = conv2d(slices, self.weight.permute(2, 0, 1, 3, 4).flatten(0, 1), None, 1, padding)
        padded = pad(taps, (0, 0, 0, 0, 0, 0, padding, padding)).split(self.out_channels, 1)
        first, *others = (padded[tap][tap : tap + 1 - size or None] for tap in range(size))
        total = sum(others, first)
        return total if self.bias is None else total + self.bias.reshape(-1, 1, 1)


class SliceUpsampling(nn.ConvTranspose3d):
    """A transposed convolution that doubles each axis."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2, 2)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if input.ndim == 5:
            return super().forward(input)
        weight = self.weight.transpose(1, 2).flatten(1, 2)
        pairs = conv_transpose2d(input, weight, self.get_parameter("bias").repeat(2), 2)
        return pairs.reshape(-1, self.out_channels, pairs.shape[2], pairs.shape[3])
