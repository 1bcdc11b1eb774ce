"""Findings from segmentation files: DICOM SEG and RTSTRUCT, .seg.nrrd, and label maps."""

from lesioncad.export.segmentation_import.importer import import_findings

__all__ = ["import_findings"]
