"""A stack of the graph convolutions of Kipf and Welling (2017), and a Linear. ``kipf_gcn.py`` has their own network."""

from dist_dignn.models.convolutions import baseline

SPEC = baseline("gcn")
