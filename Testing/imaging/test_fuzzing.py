"""For any mutation of a file's bytes, a reader returns an image or raises InputError."""

import os

import numpy as np
import PIL.Image
import pytest

from lesioncad import InputError, read_ct, read_mammogram
from lesioncad.imaging.case_discovery import find_cts, find_mammograms
from Testing.imaging.writers import (
    create_ct_slices,
    create_enhanced_ct,
    create_mammogram_dataset,
    run_tool,
    save_dataset,
    save_datasets,
    save_volume,
)

ROUND_COUNT = int(os.environ.get("LESIONCAD_FUZZ_ROUNDS", 40))
EXTREME_VALUES = (
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\0\0\xc0\x7f",
    b"1e99",
    b"nan ",
    b"\\\\\\\\",
    b"-1",
)


def count_rejected_mutations(path, read):
    original, rng, rejected_count = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(ROUND_COUNT):
        content = bytearray(original)
        for _ in range(rng.integers(1, 4)):
            offset = int(rng.integers(min(len(content), rng.choice([350, 1500, len(content)]))))
            patch = rng.bytes(1) if rng.random() < 0.5 else EXTREME_VALUES[rng.integers(len(EXTREME_VALUES))]
            content[offset : offset + len(patch)] = patch
        path.write_bytes(content[: rng.integers(len(content))] if rng.random() < 0.15 else content)
        try:
            image = read()
        except InputError:
            rejected_count += 1
        else:
            assert np.isfinite(image.array).all()
    return rejected_count


@pytest.fixture
def small_ct(ct):
    return ct.crop(np.s_[:3, :24, :24])


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_mutated_volumes(small_ct, tmp_path, suffix):
    path = save_volume(tmp_path / f"ct{suffix}", small_ct)
    assert count_rejected_mutations(path, lambda: read_ct(path))


@pytest.mark.parametrize("tool", ["dcmconv", "dcmcrle", "dcmcjpeg", "dcmcjpls"])
def test_mutated_slice(small_ct, tmp_path, tool):
    path = save_datasets(tmp_path, create_ct_slices(small_ct)) / "0001.dcm"
    run_tool(tool, path, path)
    assert count_rejected_mutations(path, lambda: read_ct(find_cts(tmp_path)[0].files))


def test_mutated_multi_frame_ct(small_ct, tmp_path):
    path = save_dataset(tmp_path / "ct.dcm", create_enhanced_ct(small_ct))
    assert count_rejected_mutations(path, lambda: read_ct(path))


@pytest.mark.parametrize("suffix", [".dcm", ".png", ".tif", ".jpg", ".pgm"])
def test_mutated_mammograms(film, tmp_path, suffix):
    path, pixels = tmp_path / f"1{suffix}", np.ascontiguousarray(film[::12, ::12])
    if suffix == ".dcm":
        window = {"VOILUTFunction": "SIGMOID", "WindowCenter": 2000, "WindowWidth": 3000, "BitsStored": 12}
        save_dataset(path, create_mammogram_dataset(pixels, ImageLaterality="L", ViewPosition="CC", **window))
    else:
        PIL.Image.fromarray((pixels >> 4).astype(np.uint8)).save(path)
    assert count_rejected_mutations(path, lambda: read_mammogram(find_mammograms(tmp_path)[0].path, 0.4))
