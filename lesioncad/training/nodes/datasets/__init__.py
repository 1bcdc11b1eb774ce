"""Annotated CTs as they are downloaded: NIH CT Lymph Nodes, LNQ2023 and nnU-Net folders."""

from lesioncad.training.nodes.datasets.discovery import find_cases

__all__ = ["find_cases"]
