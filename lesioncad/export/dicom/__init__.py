"""Findings as a DICOM segmentation, a TID 1500 measurement report and key images, in the source's study."""

from lesioncad.export.dicom.key_images import write_key_images
from lesioncad.export.dicom.source import require_dicom_source
from lesioncad.export.dicom.writer import write_dicom

__all__ = ["require_dicom_source", "write_dicom", "write_key_images"]
