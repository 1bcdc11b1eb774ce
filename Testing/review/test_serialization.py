import json
from dataclasses import replace

import numpy as np
import pytest

from lesioncad.errors import CorruptFileError, LimitExceededError, NewerFormatError
from lesioncad.review.serialization import ReferencePoints, deserialize_review, serialize_review
from Testing.review.phantoms import RUN, create_detected_state, create_sphere


@pytest.fixture(scope="module")
def text():
    state = create_detected_state().replace_detections([create_sphere(180)], replace(RUN, search_region="ROI"), "ROI a")
    points = ReferencePoints("checksum", np.zeros((5, 3)), np.ones((5, 4, 3)))
    return serialize_review(state.add_finding(create_sphere(5)).remove_findings([1, 5]), points)


def test_round_trip_is_lossless(text):
    assert serialize_review(*deserialize_review(text)) == text


def test_number_of_a_removed_finding_stays_retired(text):
    assert deserialize_review(text)[0].next_number == 6


def test_search_scopes_are_stored(text):
    state, _ = deserialize_review(text)
    assert state.search_scopes == {state.get_finding(4).id: "ROI a"}


@pytest.mark.parametrize(
    ("corrupt_document", "error_type"),
    [
        (lambda document: document.update(format=3), NewerFormatError),
        (lambda document: document.pop("reserve"), CorruptFileError),
        (lambda document: document["analysis"].update(level=3), CorruptFileError),
        (lambda document: document["anchors"]["world"].pop(), CorruptFileError),
        (lambda document: document["findings"][0]["review"].update(number=3), CorruptFileError),
        (
            lambda document: [entry["outline"].update(shape=[999] * 3) for entry in document["reserve"]],
            LimitExceededError,
        ),
    ],
    ids=["newer", "missing key", "operating point", "reference points", "duplicate number", "total mask size"],
)
def test_invalid_document_is_rejected(text, corrupt_document, error_type):
    corrupt_document(document := json.loads(text))
    with pytest.raises(error_type):
        deserialize_review(json.dumps(document))


@pytest.mark.parametrize("text", ["", "null", "[" * 100_000], ids=["empty", "null", "nested"])
def test_invalid_json_is_rejected(text):
    with pytest.raises(CorruptFileError):
        deserialize_review(text)


@pytest.mark.parametrize(
    ("stored_name", "model_name", "method"),
    [
        ("Nodes 4", "Nodes 4", ""),
        ("Nodes 4, by the paper's method", "Nodes 4", "paper"),
        ("the paper's rules, on chaotic maps", "", "chaos"),
        ("the paper's rules, on distance", "", "distance"),
    ],
)
def test_format_1_model_name_is_split_into_model_and_method(stored_name, model_name, method):
    document = {
        "format": 1,
        "findings": [],
        "reserve": [],
        "analysis": {"model_name": stored_name, "levels": [], "level": 0, "searched": ""},
        "anchors": {"checksum": "", "ijk": [], "world": []},
    }
    run = deserialize_review(json.dumps(document))[0].detection_run
    assert (run.model_name, run.method, run.description) == (model_name, method, stored_name)
