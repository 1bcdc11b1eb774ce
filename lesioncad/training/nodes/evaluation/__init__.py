"""Measuring a node model through LesionCAD's public API, so that any model file that opens can be measured."""
