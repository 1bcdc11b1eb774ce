"""The calcification model, trained on simulated clusters in real breasts. Rebuilt by running this package."""
