"""The detector of format 4 models: local maxima of contrast, a classifier for each, and their clustering."""
