"""Session-scoped fixtures of real images. Copy an array before modifying it."""

import gc
import os
from dataclasses import replace
from pathlib import Path

import pytest

import lesioncad
from lesioncad import samples
from lesioncad.models import file as model_file


@pytest.fixture(scope="session")
def sample_ct_path():
    return samples.sample_ct()


@pytest.fixture(scope="session")
def sample_ct(sample_ct_path):
    """The sample chest CT as an Image."""
    return lesioncad.read_ct(sample_ct_path)


@pytest.fixture(scope="session")
def sample_mammogram_paths():
    return samples.sample_mammograms()


@pytest.fixture(scope="session")
def sample_mammogram(sample_mammogram_paths):
    """A full-resolution sample mammogram as an Image."""
    return lesioncad.read_mammogram(sample_mammogram_paths["malignant_L_CC"], samples.MAMMOGRAM_PIXEL_MM)


@pytest.fixture(scope="session")
def shared_data():
    """The directory of the research data sets. Skips the test if it does not exist."""
    directory = Path(os.environ.get("LESIONCAD_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not directory.is_dir():
        pytest.skip("needs the research data sets: set LESIONCAD_DATA to their directory")
    return directory


@pytest.fixture(scope="session")
def ct_with_synthetic_nodes(sample_ct):
    """The sample CT with synthetic nodes inserted, and those nodes by decreasing volume."""
    # Deferred, because Slicer's Python has no Numba.
    from lesioncad.training.nodes.blending_insertion import insert_demo_nodes

    ct, nodes = insert_demo_nodes(sample_ct)
    return ct, sorted(nodes, key=lambda node: -node.outline.array.sum())


@pytest.fixture
def set_thread_count(monkeypatch):
    """Sets LESIONCAD_THREADS, and reloads the models, whose networks keep their thread count."""

    def set_count(thread_count):
        monkeypatch.setenv("LESIONCAD_THREADS", str(thread_count))
        model_file._build_model.cache_clear()

    yield set_count
    model_file._build_model.cache_clear()


@pytest.fixture
def small_node_batches(monkeypatch):
    """Makes `lesioncad train nodes` use batches of two, since simulating an example takes up to a second."""
    from lesioncad.training.nodes.custom import fine_tuning  # it needs PyTorch

    template = fine_tuning.read_config("nodes_fine_tuning")
    networks = {name: replace(config, batch_size=2) for name, config in template.networks.items()}
    monkeypatch.setattr(fine_tuning, "read_config", lambda _: replace(template, networks=networks))


def pytest_collection_finish():
    """Exempt the imported libraries from garbage collection, which would traverse their objects again and again."""
    gc.freeze()
