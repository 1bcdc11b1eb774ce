"""Random changes of tissue texture, intensity curve, sharpness and noise in batches of preprocessed patches."""

import torch
from torch import Tensor

from lesioncad.training.mammo.sampling import (
    BatchRandom,
    blur_box,
    blur_coarsely,
    create_grid,
    draw_anchors,
    draw_axes,
    draw_indices,
    draw_smooth_noise,
)
from lesioncad.training.masses.training_data import MassData

_SUPERPOSITION_PROBABILITY = 0.5


def superpose_tissue(patches: Tensor, steps: Tensor, data: MassData) -> Tensor:
    """Add the texture of normal breasts, sampled at `steps` (N,), so that the networks cannot memorize a background."""
    random, indices = BatchRandom(patches), draw_indices(data.is_normal + 1e-9, len(patches))
    grid = create_grid(draw_anchors(data.anchors, indices), draw_axes(steps), patches.shape[-1])
    other = data.sample_images(indices, grid)
    texture = (other - blur_coarsely(other, 8, 5)) * (blur_coarsely((other > 0.2).float(), 8, 5) ** 4)
    gain = random.draw_bernoulli(_SUPERPOSITION_PROBABILITY) * random.draw_uniform(0.15, 0.75)
    return patches + gain * data.is_normal[indices, None, None, None] * texture * (patches / 1.5).clamp(0, 1)


def augment_intensity(patches: Tensor) -> Tensor:
    """Return `patches` as another detector and another manufacturer's processing might show them."""
    random = BatchRandom(patches)
    is_tissue = (4 * patches).clamp(0, 1)
    patches = 2 * (patches.clamp(min=0) / 2) ** random.draw_log_uniform(0.72, 1.38)
    base = torch.lerp(blur_coarsely(patches, 4), blur_coarsely(patches, 8, 5), random.draw_uniform(0, 1))
    patches = patches + random.draw_bernoulli(0.6) * random.draw_uniform(-0.4, 0.8) * (patches - base)
    patches = patches + random.draw_bernoulli(0.7) * random.draw_uniform(-1, 1.2) * (patches - blur_box(patches, 3))
    patches = 2 + (patches - 2) * random.draw_log_uniform(0.74, 1.28) + random.draw_normal(0.2)
    patches = patches + random.draw_uniform(0, 0.25) * draw_smooth_noise(patches, 3)
    patches = patches + random.draw_bernoulli(0.5) * random.draw_uniform(0, 0.1) * torch.randn_like(patches)
    saturation = random.draw_uniform(4.2, 5.3) + 3 * random.draw_bernoulli(0.9)
    return torch.minimum(patches, saturation).clamp(0, 7) * is_tissue
