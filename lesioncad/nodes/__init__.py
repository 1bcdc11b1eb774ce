"""Lymph node detection in CT."""
