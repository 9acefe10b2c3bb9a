"""What workers do together: reductions, the halo exchange, and products with a partitioned graph."""

from dist_dignn.parallel.graph import LocalGraph
from dist_dignn.parallel.group import Group
from dist_dignn.parallel.halo import Halo

__all__ = ["Group", "Halo", "LocalGraph"]
