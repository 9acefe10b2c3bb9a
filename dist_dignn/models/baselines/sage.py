"""GraphSAGE (Hamilton et al., 2017), with the mean of the neighbors."""

from dist_dignn.models.convolutions import baseline

SPEC = baseline("sage")
