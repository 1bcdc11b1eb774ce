"""Chaotic map clustering of points in any feature space."""
