"""The two networks of the anatomy model. Both take HU as (batch, 1, z, y, x), with x, y and z along R, A and S."""

import torch
from torch import nn
from torch.nn import functional

DOWNSAMPLING_FACTOR = 8
_CANONICAL_UNITS_MM = (150.0, 60.0, 15.0)  # of the heads, from coarse to fine


def _create_block(input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel_size - stride + 1) // 2
    convolution = nn.Conv3d(input_channels, output_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(output_channels), nn.ReLU())


def _apply_windows(hu: torch.Tensor) -> torch.Tensor:
    """Return a wide and a soft-tissue window. Air is 0 in both, like the convolutions' padding."""
    return torch.cat([(hu.clamp(-1000, 800) + 1000) / 1000, (hu.clamp(-150, 200) + 150) / 200], 1)


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.block = _create_block(channels, channels)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.block(features)


def _create_stage(input_channels: int, output_channels: int, block_count: int, kernel_size: int = 2) -> nn.Sequential:
    blocks = [_ResidualBlock(output_channels) for _ in range(block_count)]
    return nn.Sequential(_create_block(input_channels, output_channels, kernel_size, 2), *blocks)


class CoordinateNetwork(nn.Module):
    """A U-Net that returns, at half the input's resolution, three canonical coordinates in mm and a body logit."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 40, 64)
        self.encoder = nn.ModuleList(
            [
                _create_stage(2, widths[0], 1, kernel_size=4),
                _create_stage(widths[0], widths[1], 2),
                _create_stage(widths[1], widths[2], 2),
            ]
        )
        self.upsampling = nn.ModuleList(nn.ConvTranspose3d(widths[n + 1], widths[n], 2, 2) for n in (1, 0))
        self.decoder = nn.ModuleList(_ResidualBlock(widths[n]) for n in (1, 0))
        self.heads = nn.ModuleList(nn.Conv3d(widths[n], 4, 1) for n in (2, 1, 0))
        for parameter in self.heads.parameters():
            nn.init.zeros_(parameter)

    def forward(self, hu: torch.Tensor) -> torch.Tensor:
        features, skips = _apply_windows(hu), []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        levels = [features]
        for upsample, block, skip in zip(self.upsampling, self.decoder, skips[-2::-1], strict=True):
            levels.append(block(upsample(levels[-1]) + skip))
        # Each head corrects the upsampled prediction of the coarser ones. bfloat16 would round it to 2 mm.
        outputs: list[torch.Tensor] = []
        with torch.autocast(hu.device.type, enabled=False):
            for head, level, unit_mm in zip(self.heads, levels, _CANONICAL_UNITS_MM, strict=True):
                coordinates, logit = head(level.float()).split(3, 1)
                output = torch.cat([coordinates * unit_mm, logit], 1)
                if outputs:
                    output = output + functional.interpolate(outputs[-1], scale_factor=2.0, mode="trilinear")
                outputs.append(output)
        return outputs[-1]


class OrientationNetwork(nn.Module):
    """Returns logits (batch, 3, 6): for the patient's R, A and S, the input direction +x, -x, +y, -y, +z or -z."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            _create_stage(2, 16, 0, kernel_size=4), _create_stage(16, 32, 2, 4), _create_stage(32, 48, 2)
        )
        self.head = nn.Linear(2 * 48, 18)

    def forward(self, hu: torch.Tensor) -> torch.Tensor:
        features = self.encoder(_apply_windows(hu)).flatten(2)
        return self.head(torch.cat([features.mean(2), features.amax(2) / 4], 1)).view(-1, 3, 6)


class Localizer(nn.Module):
    """Holds both networks, so that one training loop and one checkpoint serve them."""

    def __init__(self) -> None:
        super().__init__()
        self.coordinates = CoordinateNetwork()
        self.orientation = OrientationNetwork()
