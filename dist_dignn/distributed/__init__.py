"""What workers do together: reductions, the halo exchange, and products with a partitioned graph."""

from dist_dignn.distributed.graph import LocalGraph
from dist_dignn.distributed.group import Group
from dist_dignn.distributed.halo import Halo

__all__ = ["Group", "Halo", "LocalGraph"]
