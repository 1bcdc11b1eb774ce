"""The 2D backbone through which the segmenter and the classifier read slabs: MobileNetV3-Large to a stride of 16."""

import torch
from timm.models import adapt_input_conv
from timm.models._efficientnet_builder import decode_arch_def
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn

from lesioncad.training.pretrained import download_weights

SLAB_CHANNELS = 6
"""Five parallel slices in the soft-tissue window, and the middle one in the wide window."""

# timm's definition of the first five stages, without squeeze-and-excitation.
_STAGES = [
    ["ds_r1_k3_s1_e1_c16_nre"],
    ["ir_r1_k3_s2_e4_c24_nre", "ir_r1_k3_s1_e3_c24_nre"],
    ["ir_r3_k5_s2_e3_c40_nre"],
    ["ir_r1_k3_s2_e6_c80", "ir_r1_k3_s1_e2.5_c80", "ir_r2_k3_s1_e2.3_c80"],
    ["ir_r2_k3_s1_e6_c112"],
]


class SlabBackbone(MobileNetV3Features):
    def __init__(self) -> None:
        super().__init__(decode_arch_def(_STAGES), (0, 1, 2, 3), in_chans=SLAB_CHANNELS, act_layer=nn.Hardswish)

    def encode_early(self, slabs: Tensor) -> Tensor:
        """Return the features at a stride of 4."""
        stem = self.act1(self.bn1(self.conv_stem(slabs.contiguous(memory_format=torch.channels_last))))
        return self.blocks[:2](stem)

    def encode_late(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features at strides of 8 and 16, from those of `encode_early`."""
        middle = self.blocks[2](features)
        return middle, self.blocks[3:](middle)


def load_pretrained_backbones(network: nn.Module, repository: str) -> None:
    """Initialize each SlabBackbone in `network` from timm's MobileNetV3-Large weights in `repository`."""
    for module in network.modules():
        if isinstance(module, SlabBackbone):
            weights = download_weights(repository)
            weights["conv_stem.weight"] = adapt_input_conv(SLAB_CHANNELS, weights["conv_stem.weight"])
            module.load_state_dict({name: weights[name] for name in module.state_dict()})


def create_conv_unit(inputs: int, outputs: int, size: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, 1, size // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
