# Chosen on validation, on Amherst41.
tuned:
  hidden: 128
  dropout: 0.7
  lr: 0.002
  epochs: 1000
  patience: 40
