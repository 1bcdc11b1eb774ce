"""The model file format, inference, and the shipped models."""
