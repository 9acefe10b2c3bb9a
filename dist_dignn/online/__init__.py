"""Scoring within a request: a local solve around the new nodes, with the rest of the graph held fixed."""
