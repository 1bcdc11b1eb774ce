"""DICOM headers, pixel data, and the grouping of CT slices into stacks."""
