"""Which arithmetic trains fastest here."""

import torch


def has_fast_bfloat16() -> bool:
    """Such a CPU convolves and multiplies several times as fast in it. Others emulate it slowly."""
    return torch.cpu._is_avx512_bf16_supported()
