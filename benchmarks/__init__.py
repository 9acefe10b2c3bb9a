"""The benchmarks get their memory as the command does, and so do the peers that they time."""

import os

from dist_dignn.allocation import HUGE_PAGES, reuse_blocks

os.environ.setdefault(*HUGE_PAGES)
reuse_blocks()
