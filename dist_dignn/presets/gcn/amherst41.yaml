# Chosen on validation, on Amherst41. With a residual, it learns a node's own features by heart.
tuned:
  hidden: 64
  norm: batch
  dropout: 0.5
  lr: 0.01
  epochs: 1000
  patience: 50
