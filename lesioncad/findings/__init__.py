"""Findings, their measurements and their review. Imports only what Slicer bundles."""
