"""Size limits and validation of .mrb files, and characters in names and paths."""

import gzip
import os
import tempfile
import zipfile

import pytest

from lesioncad.errors import CorruptFileError, LimitExceededError, UnsupportedInputError
from lesioncad.scene import bundles, saving
from Testing.host.save_dialog import open_without_extension
from Testing.scene.phantoms import create_review, create_small_ct, create_sphere_findings, get_segment

LATIN_1_NAME = os.fsdecode(b"m\xfcller")
EMPTY_SCENE = {"scene/scene.mrml": b"<MRML></MRML>"}
NRRD_HEADER = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 1000 1000 1000\nendian: little\nencoding: gzip\n\n"
PATH_NAMES = [LATIN_1_NAME, "Study [2024]", "back\\slash", "50%20 & *?", " ", "胸部"]


def write_archive(path, entries, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        for name, contents in entries.items():
            archive.writestr(name, contents)
    return path


def count_findings(path):
    ((_, findings),) = saving.read_reviews(path)
    return len(findings)


@pytest.mark.parametrize(
    ("entries", "error_type"),
    [
        ({"scene/scene.mrml": b"<MRML>" + b" " * 2**21 + b"</MRML>"}, LimitExceededError),
        ({**EMPTY_SCENE, "scene/Data/line.mrk.json": b" " * 2**21}, LimitExceededError),
        ({**EMPTY_SCENE, "scene/Data/padding": bytes(2**23)}, LimitExceededError),
        ({**EMPTY_SCENE, "scene/Data/ct.nrrd": NRRD_HEADER + gzip.compress(b"")}, LimitExceededError),
        ({f"scene/{index}": b"" for index in range(101)}, LimitExceededError),
        ({"scene/scene.mrml": b"<MRML>" + b"<a/>" * 100_001 + b"</MRML>"}, LimitExceededError),
        ({"scene/scene.mrml": b"<a>" * 300 + b"</a>" * 300}, LimitExceededError),
        ({"scene/scene.mrml": b'<!DOCTYPE MRML [<!ENTITY a "b">]><MRML></MRML>'}, UnsupportedInputError),
        ({**EMPTY_SCENE, "../outside": b""}, UnsupportedInputError),
        ({**EMPTY_SCENE, "scene/Data/line.mrk.json": b"[" * 500_000}, CorruptFileError),
        ({"scene/scene.mrml": b"<MRML>"}, CorruptFileError),
        ({"scene/readme.txt": b""}, CorruptFileError),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_invalid_archive_is_rejected(tmp_path, monkeypatch, entries, error_type):
    monkeypatch.setattr(bundles, "MAX_TEXT_BYTES", 2**20)
    monkeypatch.setattr(bundles, "MIN_EXPANSION_LIMIT_BYTES", 2**22)
    monkeypatch.setattr(bundles, "MAX_ENTRY_COUNT", 100)
    with pytest.raises(error_type):
        saving.read_reviews(write_archive(tmp_path / "scene.mrb", entries))


def test_unbounded_compression_method_is_rejected(tmp_path):
    with pytest.raises(UnsupportedInputError):
        saving.read_reviews(write_archive(tmp_path / "scene.mrb", EMPTY_SCENE, zipfile.ZIP_BZIP2))


def test_mend_applies_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "MAX_TEXT_BYTES", 5)
    with pytest.raises(LimitExceededError):
        bundles.mend(write_archive(tmp_path / "scene.mrb", EMPTY_SCENE), tmp_path / "output.mrb")


def test_mend_makes_a_scene_with_an_ampersand_readable_by_slicer(tmp_path):
    logic, review = create_review()
    review.volume.SetName("Abdomen & Pelvis")
    logic.scene.WriteToMRB(str(path := tmp_path / "scene.mrb"))
    bundles.mend(path, path)
    assert open_without_extension(path).GetFirstNodeByName("Abdomen & Pelvis").GetImageData() is not None


def test_scene_written_by_slicer_with_an_ampersand_opens(tmp_path):
    logic, review = create_review()
    review.volume.SetName("Abdomen & Pelvis")
    logic.scene.WriteToMRB(str(path := tmp_path / "scene.mrb"))
    assert count_findings(path) == 2


def test_saved_scene_with_an_ampersand_is_readable_by_slicer(tmp_path):
    logic, review = create_review()
    review.nodes.get_node("short-1").SetName("4R & 7")
    logic.save(path := tmp_path / "scene.mrb")
    scene = open_without_extension(path)
    assert scene.GetFirstNodeByName("4R & 7").GetNumberOfControlPoints() == 2


def test_recompressed_scene_with_macos_metadata_opens(tmp_path):
    create_review()[0].save(tmp_path / "scene.mrb")
    with zipfile.ZipFile(tmp_path / "scene.mrb") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    assert count_findings(write_archive(tmp_path / "copy.mrb", {"__MACOSX/._a.mrml": b"\0\5", **entries})) == 2


@pytest.mark.parametrize("name", [LATIN_1_NAME, "\ud800", "\ufffe", "a\0b", "\x1b$B6;It", "50% stenosis %n"], ids=ascii)
def test_any_image_name_round_trips(tmp_path, name):
    saving.write_scene(tmp_path / "scene.mrb", create_small_ct(), create_sphere_findings(create_small_ct()), name=name)
    assert count_findings(tmp_path / "scene.mrb") == 2


def test_latin_1_bytes_in_node_and_segment_names_round_trip(tmp_path):
    logic, review = create_review()
    for named in (review.volume, review.nodes.get_node("long-1"), get_segment(review, 1)):
        named.SetName(b"m\xfcller")
    review.apply_state(review.synchronize_scene().update_assessment(review.state.get_finding(1), status="accepted"))
    logic.save(tmp_path / "scene.mrb")
    assert count_findings(tmp_path / "scene.mrb") == 2


@pytest.mark.parametrize("name", PATH_NAMES, ids=ascii)
def test_any_file_output_and_temporary_directory_name_round_trips(tmp_path, monkeypatch, name):
    (directory := tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    path = directory / f"{name}.mrb"
    saving.write_scene(path, create_small_ct(), create_sphere_findings(create_small_ct()))
    assert count_findings(path) == 2
    assert list(tmp_path.rglob("*")) == [directory, path]
