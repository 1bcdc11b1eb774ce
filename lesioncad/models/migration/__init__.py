"""The load-time migration of model format 4, which had no manifest."""

from collections.abc import Mapping

import numpy as np

from lesioncad.models.manifest import Manifest
from lesioncad.models.migration import calcifications, masses, nodes

_MIGRATIONS = {"nodes": nodes.migrate, "masses": masses.migrate, "calcifications": calcifications.migrate}


def migrate_format_4(kind: str, arrays: Mapping[str, np.ndarray]) -> tuple[Manifest, dict[str, np.ndarray]]:
    """Return the manifest that describes a format 4 model of `kind`, and its arrays under their current names."""
    return _MIGRATIONS[kind](dict(arrays))
