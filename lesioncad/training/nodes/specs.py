"""The manifest entries of the node networks. Training samples its batches from them, as inference does its inputs."""

from dataclasses import replace

from lesioncad.models.file import ModelFile
from lesioncad.models.manifest import NetworkSpec
from lesioncad.training.nodes.architectures.backbone import SLAB_CHANNELS
from lesioncad.training.nodes.synthesis import network_inputs as inputs

_NORMALIZATION = {"windows": inputs.WINDOWS}
# Test-time augmentation: patch axes in RAS. The first are the shards' own, and the others are rotated and mirrored.
_VIEWS = [
    [[-1, 0, 0], [0, -1, 0], [0, 0, 1]],
    [[0.6, -0.6, 0], [0.6, 0.6, 0], [0, 0, -0.85]],
    [[0, 1, 0], [1, 0, 0], [0, 0, 1]],
    [[0.8, 0.8, 0], [0.8, -0.8, 0], [0, 0, -1.13]],
]


def describe_networks(base_model: ModelFile | None = None) -> dict[str, NetworkSpec]:
    """Return the spec of each network. Fine-tuning keeps the grids that `base_model` was trained on."""
    specs = {"detector": _describe_detector(), "segmenter": _describe_segmenter(), "classifier": _describe_classifier()}
    if base_model:
        base_specs = base_model.manifest.networks
        specs["detector"] = replace(specs["detector"], spacing_mm=base_specs["detector"].spacing_mm)
        specs["segmenter"].parameters.update(base_specs["segmenter"].parameters)
        specs["classifier"] = base_specs["classifier"]
    return specs


def _describe_detector() -> NetworkSpec:
    return NetworkSpec(
        {"volume": _get_cube_shape(len(inputs.WINDOWS), None)},
        {"heatmap": _get_cube_shape(1, None), "log_diameter": _get_cube_shape(1, None)},
        [2.0, 2.0, 2.5],
        _NORMALIZATION,
        {
            "size_multiple": inputs.DETECTOR_SIZE_MULTIPLE,
            "unit_diameter_mm": inputs.UNIT_DIAMETER_MM,
            "coarse_pass": {"scale": 2, "min_diameter_mm": 28},
        },
    )


def _describe_segmenter() -> NetworkSpec:
    size, plane_size = inputs.SEGMENTER_SIZE, 2 * inputs.SEGMENTER_SIZE
    return NetworkSpec(
        {
            "volume": _get_cube_shape(len(inputs.WINDOWS), size),
            "log_spacing": [1, 1],
            "planes": [1, 3, SLAB_CHANNELS, plane_size, plane_size],
            "prompts": _get_cube_shape(2, size),
        },
        {"mask": _get_cube_shape(1, size), "node": [1, 1]},
        [1.4],
        _NORMALIZATION,
        {
            "voxels_per_diameter": 12,
            "voxels_per_extent": 20,
            "spacing_range_mm": [0.8, 5.0],
            "patch_width": size,
            "plane_pixel": 0.5,
            "plane_gap": 2.88,
            "unit_spacing_mm": 1.6,
            "prompt_sigma": inputs.PROMPT_SIGMA_VOXELS,
            # The node head confidently rejects some plain ellipsoids in wide fat, so it must not veto the others.
            "min_node_logit": -1.0,
            "mask_logit_offset": 0.0,
            "views": _VIEWS[:2],
        },
    )


def _describe_classifier() -> NetworkSpec:
    return NetworkSpec(
        {"planes": [1, 3, SLAB_CHANNELS, 64, 64]},
        {"node": [1]},
        [],
        _NORMALIZATION,
        {
            "voxels_per_diameter": 12,
            "voxels_per_extent": 20,
            "spacing_range_mm": [1.0, 4.0],
            "patch_width": 52,
            "plane_pixel": 0.8,
            "plane_gap": 3.2,
            "views": _VIEWS,
        },
    )


def _get_cube_shape(channels: int, size: int | None) -> list[int | None]:
    return [1, channels, size, size, size]
