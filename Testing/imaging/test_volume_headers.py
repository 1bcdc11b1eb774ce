"""NRRD and MetaImage headers for which ITK would assume defaults."""

import os

import numpy as np
import pytest

from lesioncad import Image, read_ct
from lesioncad.errors import CorruptFileError, GeometryError, UnsupportedInputError
from lesioncad.imaging.volume_conversion import convert_ct_volume, convert_mammogram_volume
from lesioncad.imaging.volume_files import list_data_files
from Testing.imaging.writers import save_volume


def save_nrrd(path, ct, *fields):
    sizes = " ".join(map(str, ct.array.shape[::-1]))
    lines = ["NRRD0005", "type: int16", "dimension: 3", f"sizes: {sizes}", "endian: little", "encoding: raw", *fields]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + ct.array.astype("<i2").tobytes())
    return path


def test_ct_without_spacing_is_rejected_until_one_is_entered(ct, tmp_path):
    path = save_nrrd(tmp_path / "ct.nrrd", ct)
    for read in (lambda: read_ct(path), lambda: convert_ct_volume(ct.array, np.eye(4), [path])):
        with pytest.raises(GeometryError):
            read()
    assert convert_ct_volume(ct.array, ct.ijk_to_ras, [path]).spacing == pytest.approx(ct.spacing)
    assert read_ct(save_nrrd(path, ct, "spacings: 1 1 1")).spacing == pytest.approx(1)


def test_centimeters_are_converted(ct, tmp_path):
    directions = "space directions: (0.07,0,0) (0,0.07,0) (0,0,0.25)"
    space = "space: left-posterior-superior", directions, "space origin: (1,2,3)", 'space units: "cm" "cm" "cm"'
    path = save_nrrd(tmp_path / "ct.nrrd", ct, *space)
    read = read_ct(path)
    assert read.to_ras((1, 1, 1)) == pytest.approx((-10.7, -20.7, 32.5))
    for loaded_matrix in (np.diag([0.1, 0.1, 0.1, 1]) @ read.ijk_to_ras, read.ijk_to_ras):
        assert convert_ct_volume(ct.array, loaded_matrix, [path]).ijk_to_ras == pytest.approx(read.ijk_to_ras)


@pytest.mark.parametrize("name", ["ct.mhd", "ct.nhdr"])
def test_header_without_its_data_file_is_rejected(ct, tmp_path, name):
    assert np.array_equal(read_ct(save_volume(tmp_path / name, ct)).array, ct.array)
    (tmp_path / "ct.raw").unlink()
    with pytest.raises(CorruptFileError, match="data file"):
        read_ct(tmp_path / name)


def test_loaded_mammogram_in_centimeters_is_converted(tmp_path):
    film = Image(np.random.default_rng(0).integers(900, size=(1, 90, 70)), np.diag([0.007, 0.007, 1, 1]))
    path = save_nrrd(tmp_path / "film.nrrd", film, "spacings: 0.007 0.007 1", 'units: "cm" "cm" "cm"')
    for matrix in (film.ijk_to_ras, np.diag([0.07, 0.07, 1, 1])):
        assert convert_mammogram_volume(film.array, matrix, [path]).spacing[:2] == pytest.approx(0.07)


@pytest.mark.parametrize(
    ("header", "text", "expected"),
    [
        ("a.mhd", "NDims = 3\r\nElementDataFile = my [1].raw\r\n", ["my [1].raw"]),
        ("a.mhd", "ElementDataFile = LIST\ns01.raw\ns02.raw\n", ["s01.raw", "s02.raw"]),
        ("a.nhdr", "data file: s%02d.raw 1 2 1\nencoding: raw\n", ["s01.raw", "s02.raw"]),
        ("a.mhd", "ElementDataFile = LOCAL\n\0\1", []),
    ],
)
def test_data_files_of_a_detached_header_are_listed(tmp_path, header, text, expected):
    for name in ("my [1].raw", "s01.raw", "s02.raw", "other.raw"):
        (tmp_path / name).touch()
    (tmp_path / header).write_text(text, newline="")
    assert [file.name for file in list_data_files(tmp_path / header)] == expected


def test_non_utf8_path_is_rejected(ct, tmp_path):
    with pytest.raises(UnsupportedInputError, match="UTF-8"):
        read_ct(save_nrrd(tmp_path / os.fsdecode(b"M\xfcller.nrrd"), ct, "spacings: 1 1 1"))


def test_missing_orientation_or_geometry_is_noted(ct, tmp_path):
    assert "no orientation" in read_ct(save_nrrd(tmp_path / "a.nrrd", ct, "spacings: 0.7 0.7 2.5")).source.notes[0]
    assert "lost its geometry" in read_ct(save_volume(tmp_path / "b.nii", Image(ct.array, np.eye(4)))).source.notes[0]
    assert not any(read_ct(save_volume(tmp_path / name, ct)).source.notes for name in ("c.nrrd", "d.mha"))
