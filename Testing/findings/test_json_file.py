import json
import uuid
from pathlib import Path

import numpy as np
import pytest

from lesioncad import Finding, Image
from lesioncad.errors import CorruptFileError, NewerFormatError
from lesioncad.findings.json_file import read_findings, write_findings
from lesioncad.findings.review import Review

FORMAT_1 = Path(__file__).with_name("findings-format-1.json")


@pytest.mark.parametrize("seed", range(5))
def test_any_finding_comes_back_as_it_was_written(tmp_path, seed):
    rng = np.random.default_rng(seed)
    image = Image(rng.integers(0, 99, rng.integers(2, 9, 3)), np.diag([*rng.uniform(0.3, 3, 3), 1]))
    review = Review("accepted", "größer\n☃", "4R", True, number=9)
    fields = {"review": review, "suggested_station": "Aortocaval", "suspicion": rng.random(), "origin": "tracked"}
    score = rng.random() if seed else None
    finding = Finding.from_mask("node", score, image, image.with_array(image.array > 40), **fields)
    write_findings(tmp_path / "findings.json", [finding], notes=["a note"])
    saved = read_findings(tmp_path / "findings.json")
    (read,) = saved.findings
    assert {**vars(read), "outline": None} == {**vars(finding), "outline": None}
    np.testing.assert_array_equal(read.mask_on(image), image.array > 40)
    assert saved.details["notes"] == ["a note"]


def test_a_file_of_format_1_still_opens():
    (node,) = read_findings(FORMAT_1).findings
    assert (node.kind, node.score, node.review.note, node.recist_category) == ("node", 0.75, "Grown", "non-target")
    assert (node.short_axis_mm, node.long_axis_mm, *node.ras) == pytest.approx((12, 16, -20, 0, 0), abs=0.5)
    assert node.outline.array.sum() * node.outline.voxel_mm3 == pytest.approx(node.measurement.volume_mm3)


def test_rewriting_format_1_keeps_every_stored_value(tmp_path):
    write_findings(tmp_path / "findings.json", read_findings(FORMAT_1).findings)
    rewritten = json.loads((tmp_path / "findings.json").read_text())
    (expected,), (actual,) = json.loads(FORMAT_1.read_text())["findings"], rewritten["findings"]
    assert rewritten["format"] == 2
    assert expected.pop("review").items() <= actual["review"].items()
    assert expected.items() <= actual.items()


def test_a_finding_of_format_1_gets_the_same_id_in_every_release():
    (node,) = read_findings(FORMAT_1).findings
    assert uuid.UUID(node.id) == uuid.UUID("97f6dc95-6809-5fbb-819f-68ab6b41e8c9")


def test_a_drawn_finding_of_format_1_is_unscored(tmp_path):
    contents = json.loads(FORMAT_1.read_text())
    contents["findings"][0].update(origin="drawn", score=1.0, in_region=False)
    (tmp_path / "findings.json").write_text(json.dumps(contents))
    (node,) = read_findings(tmp_path / "findings.json").findings
    assert (node.provenance.score, node.score, node.in_region) == (None, 1, False)


@pytest.mark.parametrize(
    ("corrupt", "error_type"),
    [
        (lambda contents: contents.update(format=3), NewerFormatError),
        (lambda contents: contents["findings"][0].update(id="7"), CorruptFileError),
        (lambda contents: contents["findings"][0].update(kind="cyst"), CorruptFileError),
        (lambda contents: contents.pop("findings"), CorruptFileError),
        (lambda contents: contents["findings"][0].update(ras=None), CorruptFileError),
        (lambda contents: contents["findings"][0]["outline"].update(bits="AAAA"), CorruptFileError),
        (lambda contents: contents["findings"][0]["outline"].update(shape=[10**6] * 3), CorruptFileError),
    ],
)
def test_a_newer_or_corrupt_file_is_rejected(tmp_path, corrupt, error_type):
    contents = json.loads(FORMAT_1.read_text())
    corrupt(contents)
    (tmp_path / "findings.json").write_text(json.dumps(contents))
    with pytest.raises(error_type):
        read_findings(tmp_path / "findings.json")
