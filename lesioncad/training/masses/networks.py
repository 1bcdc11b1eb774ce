"""The mass detector and segmenter: ConvNeXt-Pico backbones, cut at a stride of 16, with small decoders."""

from collections.abc import Sequence

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from lesioncad.training.mammo.layers import UpsamplingBlock, create_convolution, upsample
from lesioncad.training.masses.labels import TISSUE_CLASSES

NETWORK_NAME = "masses"  # of MassNetworks, in a config and for its checkpoint
HEATMAP_STRIDE, SIZE_MULTIPLE = 8, 32
PATCH_SIZE, MASK_STRIDE = 112, 2
PROMPT_DECAY = 6.0  # mask cells; a prompt map is exp(-distance / PROMPT_DECAY)
DENSITY_COUNT = 4


class Backbone(nn.Module):
    """Returns features at the strides 4, 8 and 16, with 64, 128 and 256 channels."""

    def __init__(self, last_depth: int, drop_path: float) -> None:
        super().__init__()
        model = timm.create_model(
            "convnext_pico", in_chans=2, depths=(2, 2, last_depth, 1), conv_mlp=False, drop_path_rate=drop_path
        )
        self.stem, self.stages = (
            model.get_submodule("stem"),
            nn.ModuleList([*model.get_submodule("stages").children()][:3]),
        )

    def forward(self, channels: Tensor, embeddings: Sequence[Tensor | None] = (None, None, None)) -> list[Tensor]:
        """`embeddings` are added to the input of each stage."""
        features, levels = self.stem(channels.contiguous(memory_format=torch.channels_last)), []
        for stage, embedding in zip(self.stages, embeddings, strict=True):
            features = stage(features if embedding is None else features + embedding)
            levels.append(features)
        return levels


class Detector(nn.Module):
    """Maps images (N, 1, H, W) to logits at HEATMAP_STRIDE: mass centers, malignancy, tissue classes and density.

    The backbone also runs at half the resolution, for large masses and for context.
    """

    def __init__(self, drop_path: float = 0) -> None:
        super().__init__()
        self.backbone = Backbone(6, drop_path)
        self.context = nn.Sequential(create_convolution(256, 96, 1), create_convolution(96, 96, dilation=2))
        self.to_stride_16 = UpsamplingBlock(256 + 96, 256 + 128, 96)
        self.to_stride_8 = UpsamplingBlock(96, 128, 80)
        self.head = nn.Conv2d(80, 2 + len(TISSUE_CLASSES) + DENSITY_COUNT, 1)
        nn.init.constant_(self.head.get_parameter("bias")[:2], -4)
        self.density_regression: nn.Module | None = None  # fitted after training, and replaces the head's density

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        _, fine_8, fine_16 = self.backbone(split_frequencies(image))
        _, coarse_16, coarse_32 = self.backbone(split_frequencies(functional.avg_pool2d(image, 2)))
        context = torch.cat([coarse_32, self.context(coarse_32)], 1)
        features = self.to_stride_8(self.to_stride_16(context, torch.cat([fine_16, coarse_16], 1)), fine_8)
        *maps, density = self.head(features).float().split([1, 1, len(TISSUE_CLASSES), DENSITY_COUNT], 1)
        return *maps, density if self.density_regression is None else upsample(self.density_regression(fine_16))


class Segmenter(nn.Module):
    """Segments and classifies the mass at the center of each patch (N, 1, PATCH_SIZE, PATCH_SIZE)."""

    def __init__(self, drop_path: float = 0) -> None:
        super().__init__()
        self.backbone = Backbone(5, drop_path)  # a sixth block would take the model file past 16 MiB
        # Convolutions cannot tell where the center is, nor how large a pixel.
        self.position_4 = nn.Parameter(torch.zeros(1, 64, PATCH_SIZE // 4, PATCH_SIZE // 4))
        self.position_8 = nn.Parameter(torch.zeros(1, 128, PATCH_SIZE // 8, PATCH_SIZE // 8))
        self.scale = nn.Linear(1, 128, bias=False)
        nn.init.zeros_(self.scale.weight)
        self.stride_2 = create_convolution(2, 16, 4, 2)
        self.decoder = nn.ModuleList(
            [UpsamplingBlock(256, 128 + 2, 80), UpsamplingBlock(80, 64 + 2, 40), UpsamplingBlock(40, 16 + 2, 16)]
        )
        self.mask_head = nn.Conv2d(16, 2, 1)
        self.classifier = nn.Sequential(nn.LayerNorm(2 * 256), nn.Dropout(0.2), nn.Linear(2 * 256, 2))

    def forward(self, patch: Tensor, log_step: Tensor, prompts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the mask logits at MASK_STRIDE, the logit of a mass and the logit of malignancy.

        `log_step` (N, 1) is the log of a patch pixel's size in image pixels. `prompts` holds the include and
        exclude maps, at MASK_STRIDE.
        """
        levels, logits = self.encode(patch, log_step)
        return self.decode(levels, prompts)[:, :1], logits[:, :1], logits[:, 1:]

    def encode(self, patch: Tensor, log_step: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the features for `decode`, and the (N, 2) logits of a mass and of malignancy."""
        channels = split_frequencies(patch)
        embeddings = None, self.position_4, self.position_8 + self.scale(log_step)[:, :, None, None]
        levels = self.backbone(channels, embeddings)
        pooled = torch.cat([levels[-1].mean((2, 3)), levels[-1][:, :, 2:-2, 2:-2].mean((2, 3))], 1)
        return [self.stride_2(channels), *levels], self.classifier(pooled).float()

    def decode(self, levels: Sequence[Tensor], prompts: Tensor) -> Tensor:
        """Return two channels of mask logits: as a precise contour runs, and as a loose annotation would."""
        features = levels[-1]
        for block, skip, factor in zip(self.decoder, levels[2::-1], (4, 2, 1), strict=True):
            features = block(features, torch.cat([skip, 4 * functional.max_pool2d(prompts, factor)], 1))
        return self.mask_head(features).float()


class MassNetworks(nn.Module):
    """Both are trained in one loop, since the detector's false positives are the segmenter's negatives."""

    def __init__(self, drop_path: float = 0) -> None:
        super().__init__()
        self.detector, self.segmenter = Detector(drop_path), Segmenter(drop_path)


def split_frequencies(image: Tensor) -> Tensor:
    """Return the high-pass image and the intensity, scaled to the range of ImageNet inputs."""
    base = functional.avg_pool2d(functional.avg_pool2d(image, 8), 5, 1, 2, count_include_pad=False)
    return torch.cat([1.5 * (image - upsample(base, 8.0)), 0.3 * (image - 2)], 1)
