# Chosen on Amherst41's validation nodes, and not measured on Penn94.
tuned:
  hidden: 128
  dropout: 0.7
  lr: 0.002
  epochs: 1000
  patience: 40
