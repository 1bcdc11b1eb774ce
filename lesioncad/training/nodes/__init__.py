"""Training and evaluation of the lymph node model."""
