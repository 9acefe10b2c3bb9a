"""Stored models and their predictions, on the training graph or on any other. Start with ``predictor.py``."""
