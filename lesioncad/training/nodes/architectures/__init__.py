"""The three node networks."""
