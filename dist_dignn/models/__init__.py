"""Whole models. Each file in a folder here is one model, under its own name, and has a ``SPEC``."""
