"""Sweeps: the search space, the choice of the next trial, and the records that let a sweep resume. No Ray is here."""
