"""Mammogram segmentation and lesion detection."""
