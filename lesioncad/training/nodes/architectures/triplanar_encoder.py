"""The segmenter's 2D branch: slabs in three planes at twice the patch's resolution, projected into 3D."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from lesioncad.training.nodes.architectures.backbone import SlabBackbone, create_conv_unit


class PlaneToVolumeProjection(nn.Module):
    """[sample x plane, channel, row, column] to a volume. Zero until it is trained."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(inputs, 2 * outputs, 1, bias=False)
        nn.init.zeros_(self.mix.weight)
        # How a feature falls off with the distance from its plane: alike on both sides, or with opposite signs.
        depth = torch.linspace(-1, 1, size)[:, None].repeat(1, outputs)
        even = torch.exp(-((depth / 0.45) ** 2))
        self.profile = nn.Parameter(torch.stack([even, 3 * depth * even]))

    def forward(self, planes: Tensor) -> Tensor:
        _, size, outputs = self.profile.shape
        mixed = self.mix(planes).reshape(-1, 3, 2, outputs, size, size)
        axial, coronal, sagittal = mixed.unbind(1)
        falloff = self.profile.permute(2, 0, 1)
        # As products of matrices, which run several times as fast as broadcasts over such short axes.
        along_k = falloff.transpose(1, 2) @ axial.transpose(1, 2).flatten(3)
        along_j = falloff.transpose(1, 2)[:, None] @ coronal.permute(0, 2, 3, 1, 4)
        along_i = sagittal.permute(0, 2, 3, 4, 1).flatten(2, 3) @ falloff
        return along_k.reshape(along_j.shape) + along_j + along_i.reshape(along_j.shape)


class TriplanarEncoder(nn.Module):
    """Maps slabs to a term for each level of the segmenter's decoder."""

    def __init__(self, fine: int, middle: int, coarse: int) -> None:
        super().__init__()
        self.backbone = SlabBackbone()
        self.position_embedding = nn.Parameter(torch.zeros(1, 24, 16, 16))
        self.coarse = create_conv_unit(112, 64)
        self.middle = create_conv_unit(64 + 40, 48, 3)
        self.fine = create_conv_unit(48 + 24, 32, 3)
        self.projections = nn.ModuleList(
            [
                PlaneToVolumeProjection(32, fine, 16),
                PlaneToVolumeProjection(48, middle, 8),
                PlaneToVolumeProjection(112, coarse, 4),
            ]
        )

    def forward(self, slabs: Tensor) -> list[Tensor]:
        fine = self.backbone.encode_early(slabs.flatten(0, 1))
        middle, coarse = self.backbone.encode_late(fine + self.position_embedding)
        middle = self.middle(torch.cat([interpolate(self.coarse(coarse), scale_factor=2.0), middle], 1))
        fine = self.fine(torch.cat([interpolate(middle, scale_factor=2.0), fine], 1))
        return [project(level) for project, level in zip(self.projections, (fine, middle, coarse), strict=True)]
