"""The graph attention network of Veličković et al. (2018), with one head."""

from dist_dignn.models.convolutions import baseline

SPEC = baseline("gat")
