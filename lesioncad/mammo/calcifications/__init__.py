"""Calcification clusters at full resolution."""
