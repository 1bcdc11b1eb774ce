"""Data sets, simulation, fitting and evaluation."""
