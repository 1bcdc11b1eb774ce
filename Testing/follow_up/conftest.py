from functools import partial

import pytest

import lesioncad
from Testing.follow_up.phantom import segment_component


@pytest.fixture
def threshold_segmenter(monkeypatch):
    """Replaces the trained segmenter, which does not know the phantom."""
    monkeypatch.setitem(vars(lesioncad), "node_at", partial(segment_component, "node"))
    monkeypatch.setitem(vars(lesioncad), "segment_lesion", partial(segment_component, "lesion"))
