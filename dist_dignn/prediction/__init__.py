"""Stored models, their evaluation layer by layer, and their predictions."""
