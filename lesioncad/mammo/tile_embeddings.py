"""Learned tile features: the mass detector's tissue probabilities, joined with each tile's position."""

import numpy as np
from scipy import ndimage as ndi
from scipy.special import softmax

from lesioncad.atomic_write import StrPath
from lesioncad.errors import UnsupportedInputError
from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast
from lesioncad.mammo.masses.heatmap import MAP_STRIDE
from lesioncad.mammo.masses.model import load_mass_model
from lesioncad.mammo.masses.preprocessing import preprocess_mammogram


def compute_tile_embeddings(
    mammogram: Image, breast: Breast, tile_shape: tuple[int, int], is_selected: np.ndarray, model: StrPath | None
) -> np.ndarray:
    """Return a row for each selected tile of a grid that starts at the chest wall's top corner.

    The last two columns are the tile's row and column, so a tile's nearest neighbors are the adjacent tiles of
    the same tissue.
    """
    loaded = load_mass_model(model)
    if loaded.embedding is None:
        raise UnsupportedInputError(f"The model {loaded.card.name!r} has no tile embeddings. Use features='paper'.")
    grid = preprocess_mammogram(mammogram, breast, loaded.preprocessing)
    logits = loaded.detector.predict_maps(grid.array[0], ["tissue"])["tissue"]
    tiles = np.argwhere(is_selected)
    centers = np.pad(((tiles + 0.5) * tile_shape - 0.5)[:, ::-1], ((0, 0), (0, 1)))
    cells = grid.to_ijk(breast.orient_chest_left(mammogram).to_ras(centers))[:, 1::-1].round(4).T / MAP_STRIDE
    tile_logits = np.transpose([ndi.map_coordinates(channel, cells, order=1, mode="nearest") for channel in logits])
    embedding = loaded.embedding
    probabilities = softmax((tile_logits + embedding.class_offsets) / embedding.temperature, 1)
    return np.column_stack([embedding.scale * probabilities, tiles])
