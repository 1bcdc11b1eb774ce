"""The shipped segmenter: small patches, a depthwise decoder and no prompts. A model of format 4 has the same layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lesioncad.training.mammo.layers import upsample
from lesioncad.training.masses.networks import Backbone, split_frequencies

SEGMENTER_NAME = "segmenter"  # in a config, and for its checkpoint
PATCH_SIZE = 80
_MASS_LOGIT_SCALE = 0.33  # as in format 4, so that one `options.score` suits a model before and after fine-tuning


def _create_layer(inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


class _DepthwiseUpsamplingBlock(nn.Module):
    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.coarse, self.fine = (nn.Sequential(*_create_layer(inputs, outputs)) for inputs in (coarse, fine))
        self.mix = nn.Sequential(
            nn.ReLU(),
            nn.Sequential(*_create_layer(outputs, outputs, 3, groups=outputs), nn.ReLU()),
            nn.Sequential(*_create_layer(outputs, outputs), nn.ReLU()),
        )

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(upsample(self.coarse(coarse)) + self.fine(fine))


class CompactSegmenter(nn.Module):
    """Segments and classifies the mass at the center of each patch (N, 1, PATCH_SIZE, PATCH_SIZE)."""

    def __init__(self, drop_path: float = 0) -> None:
        super().__init__()
        self.backbone = Backbone(5, drop_path)
        self.position_8 = nn.Parameter(torch.zeros(1, PATCH_SIZE // 8, PATCH_SIZE // 8, 128))
        self.position_16 = nn.Parameter(torch.zeros(1, PATCH_SIZE // 16, PATCH_SIZE // 16, 256))
        self.scale = nn.Linear(1, 128)
        self.stride_2 = nn.Sequential(*_create_layer(2, 16, 3, 2), nn.ReLU())
        self.decoder = nn.ModuleList(
            _DepthwiseUpsamplingBlock(*channels) for channels in ((256, 128, 96), (96, 64, 48), (48, 16, 16))
        )
        self.mask_head = nn.Conv2d(16, 1, 1)
        self.mass_head, self.malignancy_head = (nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 1)) for _ in range(2))

    def forward(self, patch: Tensor, log_step: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the mask logits at MASK_STRIDE, the scaled logit of a mass and the logit of malignancy."""
        levels, logits = self.encode(patch, log_step)
        return self.decode(levels), _MASS_LOGIT_SCALE * logits[:, :1], logits[:, 1:]

    def encode(self, patch: Tensor, log_step: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the features for `decode`, and the (N, 2) logits of a mass and of malignancy."""
        channels = split_frequencies(patch).contiguous(memory_format=torch.channels_last)
        levels = [channels, self.backbone.stages[0](self.backbone.stem(channels))]
        embeddings = self.position_8 + self.scale(log_step)[:, None, None], self.position_16
        for stage, embedding in zip(self.backbone.stages[1:], embeddings, strict=True):
            features = stage.get_submodule("downsample")(levels[-1]) + embedding.permute(0, 3, 1, 2)
            levels.append(stage.get_submodule("blocks")(features))
        center = PATCH_SIZE // 32
        pooled = levels[-1][:, :, 1:-1, 1:-1].mean((2, 3)) + levels[-1][:, :, center, center]
        return levels, torch.cat([self.mass_head(pooled), self.malignancy_head(pooled)], 1).float()

    def decode(self, levels: Sequence[Tensor]) -> Tensor:
        channels, stride_4, stride_8, features = levels
        for block, skip in zip(self.decoder, (stride_8, stride_4, self.stride_2(channels)), strict=True):
            features = block(features, skip)
        return self.mask_head(features).float()
