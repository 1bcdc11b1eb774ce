"""The fully convolutional network that finds calcification regions and their particles."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lesioncad.training.mammo.layers import UpsamplingBlock, create_convolution, upsample

PIXEL_MM = 0.1
PARTICLE_STRIDE, REGION_STRIDE, SIZE_MULTIPLE = 4, 16, 32
_MIN_NOISE = 7e-4  # of the intensity range; saturated areas and air have no noise


def measure_detail(image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the high-pass image, and at a stride of 8 the mean intensity and the local mean absolute detail.

    That noise level is a geometric mean over 5.6 mm, so that bright particles hardly raise it.
    """
    base = functional.avg_pool2d(image, 8)
    detail = image - upsample(base, 8.0)
    log_noise = (functional.avg_pool2d(detail.abs(), 8) + _MIN_NOISE).log()
    return detail, base, functional.avg_pool2d(log_noise, 7, 1, 3, count_include_pad=False).exp()


class RegionNetwork(nn.Module):
    """Maps images (N, 1, H, W), with intensities of about 0 to 1, to logits.

    The outputs are detection, extent and malignancy at REGION_STRIDE, and particles at PARTICLE_STRIDE. Contrast is
    divided by the local noise, so a monotonic intensity curve hardly changes them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stride_4 = nn.Sequential(
            create_convolution(1, 16, 6, 2), create_convolution(16, 32, 3, 2), create_convolution(32, 32)
        )
        self.low_frequencies = nn.Conv2d(1, 32, 3, padding=1)
        self.stride_8 = nn.Sequential(create_convolution(32, 48), create_convolution(48, 48))
        self.stride_16 = nn.Sequential(nn.MaxPool2d(2), create_convolution(48, 64), create_convolution(64, 64))
        self.stride_32 = nn.Sequential(
            create_convolution(64, 96, 3, 2), create_convolution(96, 96), create_convolution(96, 96, dilation=2)
        )
        self.decoder = UpsamplingBlock(96, 64, 64)
        self.region_head = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(64, 4, 1))
        self.particle_head = nn.Sequential(create_convolution(32, 16, 1), nn.Conv2d(16, 1, 3, padding=1))
        # Most coarse cells of a training patch are near its border, where zeros would differ from a whole image.
        for module in nn.ModuleList([self.stride_16, self.stride_32, self.decoder]).modules():
            if isinstance(module, nn.Conv2d) and module.kernel_size != (1, 1):
                module.padding_mode = "replicate"

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        with torch.autocast(image.device.type, enabled=False):  # bfloat16 would round the noise away
            detail, base, noise = measure_detail(image)
            contrast = 4 * functional.softsign(detail * functional.interpolate(1 / (12 * noise), scale_factor=8.0))
            surroundings = functional.avg_pool2d(base, 9, 1, 4, count_include_pad=False)
            coarse_contrast = 4 * functional.softsign((base - surroundings) / (12 * noise))
        fine = self.stride_4(contrast)
        medium = self.stride_16(self.stride_8(functional.max_pool2d(fine, 2) + self.low_frequencies(coarse_contrast)))
        detection, extent, malignancy, prior = self.region_head(self.decoder(self.stride_32(medium), medium)).split(
            1, 1
        )
        particles = self.particle_head(fine).float() + upsample(prior.float(), 4.0) - 5
        return detection.float() - 3, extent.float(), malignancy.float(), particles
