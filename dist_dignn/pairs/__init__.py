"""Pairs of nodes: which are held out, which are drawn as negatives, and what the rest of the graph says of them."""
