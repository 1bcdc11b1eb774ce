import pytest

from Testing.training.mammo.phantom_datasets import write_case


@pytest.fixture
def dataset(tmp_path):
    for name in ("ann_CC.png", "ann_MLO.png", "bea_CC.png", "bea_MLO.png", "cat_CC.png", "test/cat_MLO.png"):
        write_case(tmp_path / "set", name)
    return tmp_path / "set"
