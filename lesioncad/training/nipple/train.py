"""`train` for the nipple model: a softmax over the cells of a patch and one further class, "not in this patch"."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun, train_network
from lesioncad.training.mammo.shard_images import read_decoded_shards
from lesioncad.training.nipple.network import STRIDE, NippleNetwork

NETWORK_NAME = "nipple"

_RANDOM_POSITION_FRACTION = 0.2  # of patches, which lie anywhere in the image
_MAX_ROTATION = 0.35  # radians
_MAX_LOG_SCALE = 0.25


def train_networks(
    config: TrainingConfig, shard_directory: Path, run: TrainingRun, names: Sequence[str] = (NETWORK_NAME,)
) -> None:
    """Train from the checkpoint in `run`, if any. There is one network, so `names` selects nothing."""
    network_config = config.networks[NETWORK_NAME]
    torch.manual_seed(config.seed)
    network = NippleNetwork().to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    samples = [
        (torch.tensor(arrays["image"]).float(), torch.tensor(metadata["nipple"]))
        for metadata, arrays in read_decoded_shards(shard_directory, "training")
    ]
    sigma = network_config.options["target_sigma_mm"] / config.options["preprocessing"]["pixel_mm"]

    def compute_losses(_progress: float) -> dict[str, Tensor]:
        indices = torch.randint(len(samples), (network_config.batch_size,)).tolist()
        shape, chosen = network_config.options["patch_shape"], [samples[index] for index in indices]
        pairs = [sample_patch(image, nipple, shape, sigma) for image, nipple in chosen]
        patches, targets = (torch.stack(tensors).to(run.device) for tensors in zip(*pairs, strict=True))
        with run.autocast():
            logits = network(patches).float().flatten(1)
        # The added class has the constant logit 0, and the probability that the cells' targets leave.
        targets = torch.cat([targets, (1 - targets.sum(1, keepdim=True)).clamp(min=0)], 1)
        return {"position": functional.cross_entropy(functional.pad(logits, (0, 1)), targets)}

    train_network(NETWORK_NAME, network, compute_losses, network_config, run, config.seed)


def sample_patch(image: Tensor, nipple: Tensor, shape: Sequence[int], sigma: float) -> tuple[Tensor, Tensor]:
    """Return a randomly warped (1, rows, columns) patch of `image`, and the flat Gaussian target of its cells.

    `nipple` is (column, row), and it and `sigma` are in pixels of `image`.
    """
    angle, log_scale, log_aspect, flip, log_gamma, log_gain = (2 * torch.rand(6) - 1).unbind()
    cosine, sine = torch.cos(_MAX_ROTATION * angle), torch.sin(_MAX_ROTATION * angle)
    axis_scales = torch.exp(_MAX_LOG_SCALE * log_scale) * torch.stack([torch.exp(0.1 * log_aspect), flip.sign()])
    matrix = torch.stack([cosine, -sine, sine, cosine]).view(2, 2) * axis_scales
    size, patch_size = torch.tensor(image.shape[::-1]), torch.tensor(shape[::-1])
    if torch.rand(()) < _RANDOM_POSITION_FRACTION:
        center = torch.rand(2) * size
    else:
        center = nipple + matrix @ ((torch.rand(2) - torch.tensor([0.75, 0.5])) * 0.55 * patch_size)
    offsets = torch.stack(torch.meshgrid(*map(torch.arange, shape[::-1]), indexing="xy"), -1) - patch_size / 2
    positions = center + offsets @ matrix.T
    patch = functional.grid_sample(image[None, None], (2 * positions / (size - 1) - 1)[None], align_corners=True)[0]
    # A raised black level hides the skin, as on a film.
    patch = (patch - torch.rand(()) ** 4 * 0.5).clamp(min=0)
    patch = 2 * torch.exp(0.25 * log_gain) * (patch / 2) ** torch.exp(0.45 * log_gamma)
    patch = (patch + torch.rand(()) ** 3 * 0.06 * torch.randn_like(patch)).abs()
    squared_distances = (positions[::STRIDE, ::STRIDE] - nipple).square().sum(-1)
    target = torch.exp(-squared_distances / (2 * sigma**2)).flatten()
    return patch, target / target.sum().clamp(min=1)
