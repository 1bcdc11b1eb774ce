"""Building blocks of the mammography networks."""

from torch import Tensor, nn
from torch.nn import functional


def create_convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    """Return a convolution with batch normalization and ReLU."""
    padding = dilation * (size - 1) // 2
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def upsample(features: Tensor, factor: float = 2.0) -> Tensor:
    return functional.interpolate(features, scale_factor=factor, mode="bilinear")


class UpsamplingBlock(nn.Module):
    """Doubles the resolution of `coarse`, and adds the skip connection `fine`."""

    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.coarse, self.fine = create_convolution(coarse, outputs, 1), create_convolution(fine, outputs, 1)
        self.mix = create_convolution(outputs, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(upsample(self.coarse(coarse)) + self.fine(fine))
