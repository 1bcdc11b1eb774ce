"""The candidate detector and the segmenter: small 3D U-Nets."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from lesioncad.training.nodes.architectures.slice_layers import SliceConv, SliceUpsampling, from_layout, to_layout
from lesioncad.training.nodes.architectures.triplanar_encoder import TriplanarEncoder

_WINDOW_COUNT, _PROMPT_MAP_COUNT = 2, 2
_CONTEXT_CHANNELS = 128


class _ResidualBlock(nn.Module):
    """A residual block that is initialized as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.spatial = SliceConv(channels, channels, 3, 1, 1)
        self.mix = SliceConv(channels, channels, 1, bias=False)
        nn.init.zeros_(self.mix.weight)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mix(relu(self.spatial(features)))


class _ContextBlock(nn.Module):
    """A residual block at half the resolution, which doubles the receptive field. Initialized as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.down = SliceConv(channels, _CONTEXT_CHANNELS, 3, 2, 1)
        self.blocks = nn.Sequential(_ResidualBlock(_CONTEXT_CHANNELS), _ResidualBlock(_CONTEXT_CHANNELS))
        self.up = SliceUpsampling(_CONTEXT_CHANNELS, channels)
        for parameter in self.up.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.up(self.blocks(relu(self.down(features))))


class _UNet(nn.Module):
    """The layers that both networks have: three levels, at strides of 2, 4 and 8."""

    def __init__(self, inputs: int, fine: int, middle: int, coarse: int) -> None:
        super().__init__()
        self.stem = SliceConv(inputs, fine, 4, 2, 1)
        self.fine = SliceConv(fine, fine, 3, 1, 1)
        self.to_middle = SliceConv(fine, middle, 3, 2, 1)
        self.middle = SliceConv(middle, middle, 3, 1, 1)
        self.refine_middle = _ResidualBlock(middle)
        self.to_coarse = SliceConv(middle, coarse, 3, 2, 1)
        self.coarse = SliceConv(coarse, coarse, 3, 1, 1)
        self.refine_coarse = _ResidualBlock(coarse)
        self.from_coarse = SliceUpsampling(coarse, middle)
        self.middle_up = SliceConv(middle, middle, 3, 1, 1)
        self.refine_middle_up = _ResidualBlock(middle)
        self.from_middle = SliceUpsampling(middle, fine)

    def encode_levels(self, stem: Tensor, middle_bias: Tensor | None = None) -> list[Tensor]:
        fine = relu(stem)
        fine = fine + relu(self.fine(fine))
        middle = self.to_middle(fine)
        middle = relu(middle if middle_bias is None else middle + middle_bias)
        middle = self.refine_middle(middle + relu(self.middle(middle)))
        coarse = relu(self.to_coarse(middle))
        return [fine, middle, self.refine_coarse(coarse + relu(self.coarse(coarse)))]


class CandidateDetector(_UNet):
    """On a grid half as fine as the input: the logit of a node's center, its log diameter, and the mask logit.

    The mask is only a training signal.
    """

    def __init__(self, fine: int = 16, middle: int = 48, coarse: int = 96) -> None:
        super().__init__(_WINDOW_COUNT, fine, middle, coarse)
        self.context = _ContextBlock(coarse)
        self.score = SliceConv(fine, 3, 3, 1, 1)
        self.score.bias = nn.Parameter(torch.tensor([-5.0, 0.0, -4.0]))

    def forward(self, grid: Tensor) -> tuple[Tensor, ...]:
        fine, middle, coarse = self.encode_levels(self.stem(to_layout(grid)))
        middle = middle + self.from_coarse(self.context(coarse))
        middle = self.refine_middle_up(middle + relu(self.middle_up(middle)))
        return from_layout(self.score(relu(fine + self.from_middle(middle)))).split(1, 1)


class Segmenter(_UNet):
    """The mask logits of the object at the center of a patch, and the logit that it is a node.

    Only the mask depends on the slabs, so that the node logit is independent of the classifier's.
    """

    def __init__(self, fine: int = 32, middle: int = 48, coarse: int = 80) -> None:
        super().__init__(_WINDOW_COUNT + _PROMPT_MAP_COUNT, fine, middle, coarse)
        self.to_whole = SliceConv(coarse, coarse, 3, 2, 1)
        self.whole = nn.Linear(8 * coarse, 2 * coarse)
        self.from_whole = nn.Linear(2 * coarse, coarse)
        self.coarse_up = SliceConv(coarse, coarse, 3, 1, 1)
        self.fine_up = SliceConv(fine, fine, 3, 1, 1)
        self.mask = SliceUpsampling(fine, 1)
        self.score = nn.Linear(2 * coarse, 1)
        self.scale = nn.Linear(1, middle)
        self.planes = TriplanarEncoder(fine, middle, coarse)
        # Convolutions cannot tell where the center is, and the center says which node is meant.
        self.position_embedding = nn.Parameter(torch.zeros(1, fine, 16, 16, 16))
        nn.init.constant_(self.mask.get_parameter("bias"), -3)

    def forward(self, patch: Tensor, log_spacing: Tensor, slabs: Tensor, prompts: Tensor) -> tuple[Tensor, Tensor]:
        """`prompts` has a map of the include points and one of the exclude points."""
        stem = self.stem(to_layout(torch.cat([patch, prompts], 1)))
        stem = stem + to_layout(self.position_embedding).to(stem)
        levels = self.encode_levels(stem, _to_channel_bias(self.scale(log_spacing)))
        whole = relu(self.whole(from_layout(relu(self.to_whole(levels[-1]))).flatten(1)))
        fine, middle, coarse = map(torch.add, levels, map(to_layout, self.planes(slabs)))
        coarse = relu(self.coarse_up(coarse) + _to_channel_bias(self.from_whole(whole)))
        middle = self.refine_middle_up(relu(self.middle_up(middle + self.from_coarse(coarse))))
        fine = relu(self.fine_up(relu(fine + self.from_middle(middle))))
        return from_layout(self.mask(fine)), self.score(whole)


def _to_channel_bias(values: Tensor) -> Tensor:
    return to_layout(values[:, :, None, None, None])
