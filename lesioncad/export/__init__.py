"""Reports, tables and DICOM objects made from findings."""
