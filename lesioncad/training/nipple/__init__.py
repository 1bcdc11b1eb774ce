"""Training of the nipple model, from the model-labelled positions in labels.csv."""
