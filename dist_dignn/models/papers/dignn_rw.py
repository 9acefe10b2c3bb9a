"""DIGNN with the random-walk Laplacian."""

from dist_dignn.models.papers.dignn import variant

SPEC = variant(neural=False)
