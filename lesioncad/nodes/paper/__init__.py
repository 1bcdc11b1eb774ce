"""Seff et al. 2014: random forest candidates, a linear SVM on the HOG of 27 views, and fusion of the view scores."""

from lesioncad.nodes.paper.detection import detect_points, extract_scored_views, score_views
from lesioncad.nodes.paper.model import PaperModel

__all__ = ["PaperModel", "detect_points", "extract_scored_views", "score_views"]
