"""Learned body position: canonical coordinates, regions, nodal stations and the scan's orientation."""

from lesioncad.nodes.localizer.coordinates import Anatomy, locate_anatomy
from lesioncad.nodes.localizer.position_features import compute_position_features
from lesioncad.nodes.localizer.search_region import SearchRegion, check_orientation, create_search_region
from lesioncad.nodes.localizer.stations import compute_station_distance, suggest_station

__all__ = [
    "Anatomy",
    "SearchRegion",
    "check_orientation",
    "compute_position_features",
    "compute_station_distance",
    "create_search_region",
    "locate_anatomy",
    "suggest_station",
]
