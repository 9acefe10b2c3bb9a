"""Autograd functions over one worker's graph. Every worker must make the same calls, forward and backward."""
