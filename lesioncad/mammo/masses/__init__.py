"""Masses: a detector network, and a segmenter that detections and clicks share."""
