"""Breast density by ridge regression on the detector's backbone features, averaged over the breast.

A training patch seldom shows a whole breast, so the detector's own density head learns from parts of one.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor, nn
from torch.nn import functional

from lesioncad.atomic_write import write_atomically
from lesioncad.errors import InputError
from lesioncad.mammo.masses.heatmap import Augmentation
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun
from lesioncad.training.mammo.shard_images import Shard, list_shards, read_decoded_shard
from lesioncad.training.masses import labels
from lesioncad.training.masses.networks import DENSITY_COUNT, HEATMAP_STRIDE, SIZE_MULTIPLE, Backbone, split_frequencies
from lesioncad.training.shards import read_shard_metadata

_CHECKPOINT_NAME = "density"


def fit_density_regression(config: TrainingConfig, shard_directory: Path, run: TrainingRun, backbone: Backbone) -> None:
    """Fit `options.density` on the training shards, unless `run` has its checkpoint."""
    if (checkpoint_path := run.get_checkpoint_path(_CHECKPOINT_NAME)).exists():
        return
    options = config.options["density"]
    images = {path: read_shard_metadata(path) for path in list_shards(shard_directory, "training")}
    images = {
        path: image
        for path, image in images.items()
        if image["density"] is not None and image["dataset"] in options["patient_weights"]
    }
    if not images:
        raise InputError("options.density needs training images with a density, in a data set of its patient_weights.")
    run.log(f"Fitting the density on {len(images)} images")
    augmentations = [Augmentation(*row) for row in config.options["detector"]["augmentations"]]
    max_level = config.options["preprocessing"]["max_level"]
    features = np.array(
        [_pool_features(backbone, read_decoded_shard(path), max_level, augmentations) for path in images]
    )
    view_counts = Counter(image["patient"] for image in images.values())
    weights = [
        options["patient_weights"][image["dataset"]] / view_counts[image["patient"]] for image in images.values()
    ]
    layer = fit_ordinal_layer(features, [image["density"] for image in images.values()], weights, options["alpha"])
    with write_atomically(checkpoint_path) as temporary_path:
        torch.save(layer.state_dict(), temporary_path)


def load_density_regression(run: TrainingRun) -> nn.Conv2d:
    state = torch.load(run.get_checkpoint_path(_CHECKPOINT_NAME))
    layer = nn.Conv2d(state["weight"].shape[1], DENSITY_COUNT, 1)
    layer.load_state_dict(state)
    return layer


def fit_ordinal_layer(
    features: np.ndarray, categories: Sequence[int], weights: Sequence[float], alpha: float
) -> nn.Conv2d:
    """Regress the category's index on `features` (N, channels), and return a layer with a logit for each category.

    The logit of k is -(k - prediction)² / (2 * residual variance), without the term that all categories share.
    It is then linear in the features, so the mean of its map is the logit of the mean features.
    """
    scale = features.std(0) + 1e-6
    ridge = Ridge(alpha=alpha).fit(features / scale, categories, sample_weight=weights)
    variance = np.average((ridge.predict(features / scale) - categories) ** 2, weights=weights) + 1e-3
    indices, layer = np.arange(DENSITY_COUNT), nn.Conv2d(features.shape[1], DENSITY_COUNT, 1)
    weight, bias = np.outer(indices, ridge.coef_ / scale), indices * (ridge.intercept_ - indices / 2)
    layer.load_state_dict({"weight": Tensor(weight[..., None, None] / variance), "bias": Tensor(bias / variance)})
    return layer


@torch.no_grad()
def _pool_features(
    backbone: Backbone, shard: Shard, max_level: float, augmentations: Sequence[Augmentation]
) -> np.ndarray:
    """Return the breast's mean features at a stride of 16, averaged over the passes that inference makes."""
    _, arrays = shard
    image = Tensor(arrays["image"] * (max_level / 255))[None, None]
    inside = Tensor(arrays["labels"] & labels.TISSUE_BITS != labels.AIR)[None, None]
    stack, means = torch.cat([image, functional.interpolate(inside, image.shape[2:])], 1), []
    for downsampling, is_transposed, *directions, _ in augmentations:
        resized = functional.interpolate(stack, scale_factor=1 / downsampling, mode="bilinear", antialias=True)
        bottom, right = (HEATMAP_STRIDE + -(size + 2 * HEATMAP_STRIDE) % SIZE_MULTIPLE for size in resized.shape[2:])
        padded = functional.pad(resized, (HEATMAP_STRIDE, right, HEATMAP_STRIDE, bottom))
        padded = padded.flip([axis for axis, direction in enumerate(directions, 2) if direction < 0])
        pixels, mask = (padded.mT if is_transposed else padded).split(1, 1)
        features, coverage = backbone(split_frequencies(pixels))[-1], functional.avg_pool2d(mask, 16)
        means.append((features * coverage).sum((0, 2, 3)) / coverage.sum())
    return torch.stack(means).mean(0).numpy()
