"""Training and evaluating the mass model."""
