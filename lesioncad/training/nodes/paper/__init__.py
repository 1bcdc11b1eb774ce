"""Fitting the paper's method from shards."""

from lesioncad.training.nodes.paper.fitting import can_fit_paper_model, fit_paper_model

__all__ = ["can_fit_paper_model", "fit_paper_model"]
