"""Registration of the training scans, and training of both networks on the resulting coordinates."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from lesioncad.atomic_write import write_atomically
from lesioncad.training.anatomy.batches import BatchSampler, reorient_randomly
from lesioncad.training.anatomy.dataset import list_shards, load_scans, read_landmarks
from lesioncad.training.anatomy.networks import Localizer
from lesioncad.training.anatomy.registration import register_scans, render_atlas
from lesioncad.training.anatomy.scans import Scan
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import TrainingRun, train_network

NETWORK_NAME = "localizer"
_SLICE_COUNTS = (32, 24, 32, 56)  # the networks must not rely on the distance to the crop's ends
_CENTRAL_RADIUS_MM = 60.0


def train_networks(config: TrainingConfig, shard_directory: Path, run: TrainingRun, names: Sequence[str]) -> None:
    """Train the config's one network, so `names` selects nothing."""
    torch.manual_seed(config.seed)
    scans, is_held_out = load_scans(list_shards(shard_directory), config, run.device)
    fields = load_or_register(scans, config, run)
    indices = [index for index, flag in enumerate(is_held_out) if not flag]
    run.log(f"anatomy: {len(scans)} scans registered, {len(indices)} of them for training")
    sampler = BatchSampler([scans[index] for index in indices], fields[indices], config.options["spacing_mm"])
    network, network_config = Localizer().to(run.device), config.networks[NETWORK_NAME]
    slice_counts = cycle(_SLICE_COUNTS)

    def compute_losses(_: float) -> dict[str, torch.Tensor]:
        slice_count = next(slice_counts)
        batch_size = round(network_config.batch_size * 32 / slice_count)
        height, width = config.options["axial_shape"]
        batch = sampler.sample_batch(batch_size, (slice_count, height, width))
        cubes, labels = reorient_randomly(batch.hu, config.options["cube_size"])
        with run.autocast():
            output, logits = network.coordinates(batch.hu), network.orientation(cubes)
        # Most stations lie near the body's axis.
        centrality = torch.exp(-0.5 * (batch.canonical[:, :2] / _CENTRAL_RADIUS_MM).square().sum(1, keepdim=True))
        weight = batch.body * (0.15 + centrality)
        error_mm = ((output[:, :3] - batch.canonical).square().sum(1, keepdim=True) + 1).sqrt()
        # A volume without a body has no orientation.
        directions = torch.where(batch.has_body[:, None, None], functional.one_hot(labels, 6).float(), 1 / 6)
        return {
            "coordinates": (weight * error_mm).sum() / weight.sum().clamp(min=1) / 10,
            "body": 4 * functional.binary_cross_entropy_with_logits(output[:, 3:], batch.body),
            "orientation": functional.cross_entropy(logits.float().flatten(0, 1), directions.flatten(0, 1)),
        }

    train_network(NETWORK_NAME, network, compute_losses, network_config, run, config.seed)


def load_or_register(scans: list[Scan], config: TrainingConfig, run: TrainingRun) -> torch.Tensor:
    """Return `register_scans` of `scans`. It is stored with the atlas, so a resumed run has the same targets."""
    path = run.get_checkpoint_path("registration")
    if not path.exists():
        positions, landmarks = config.options["landmarks"], read_landmarks()
        ras = np.array([[landmarks[scan.name].get(name, np.full(3, np.nan)) for name in positions] for scan in scans])
        fields = register_scans(
            scans,
            torch.tensor(ras, dtype=torch.float32, device=run.device),
            torch.tensor(list(positions.values()), dtype=torch.float32, device=run.device),
            config.options["registration_point_count"],
            config.options["registration_rounds"],
        )
        fields_by_scan = {scan.name: field.half() for scan, field in zip(scans, fields, strict=True)}
        atlas = render_atlas(scans, fields, config.options["spacing_mm"] / 2, config.options["atlas_point_count"])
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            torch.save({"fields": fields_by_scan, "atlas": atlas.half()}, temporary_path)
    stored = torch.load(path, map_location=run.device)["fields"]
    return torch.stack([stored[scan.name] for scan in scans]).float()
