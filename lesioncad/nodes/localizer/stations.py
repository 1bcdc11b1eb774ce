"""Nodal stations, as the nearest station point of the atlas in canonical coordinates."""

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.nodes.localizer.coordinates import Anatomy


def suggest_station(anatomy: Anatomy, ras: ArrayLike) -> str:
    """Return the entry of `STATIONS` for one RAS point; "" far from every station, or in a misoriented scan."""
    model = anatomy.model
    distance_mm, index = model.station_tree.query(anatomy.to_canonical(ras)[0])
    if distance_mm > model.thresholds["max_station_distance_mm"] or not anatomy.is_in_torso(ras)[0]:
        return ""
    return "" if anatomy.misoriented_axes else str(model.station_names[index])


def compute_station_distance(anatomy: Anatomy, ras: ArrayLike) -> np.ndarray:
    """Return 0 for each point in a station, rising linearly to 1 where `suggest_station` no longer names one."""
    distance_mm, _ = anatomy.model.station_tree.query(anatomy.to_canonical(ras))
    limits_mm = [anatomy.model.thresholds[name] for name in ("station_radius_mm", "max_station_distance_mm")]
    return np.asarray(np.interp(distance_mm, limits_mm, [0, 1]))
