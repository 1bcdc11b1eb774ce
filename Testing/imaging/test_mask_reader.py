import numpy as np
import PIL.Image

from lesioncad.imaging.mask_reader import read_labels


def test_touching_and_thin_labels_of_an_index_map_are_all_kept(tmp_path):
    expected = np.zeros((100, 200), np.uint8)
    expected[10:50, 10:150] = np.arange(140) // 20 + 1
    expected[80:82, 10:16] = np.arange(6) // 2 + 8
    PIL.Image.fromarray(expected).save(tmp_path / "mask.png")
    assert np.array_equal(read_labels(tmp_path / "mask.png", expected.shape, 0.5), expected)
