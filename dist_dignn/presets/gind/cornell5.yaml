# Chosen on validation, on Amherst41. With one iteration, the model is not at a fixed point.
# The input is A X: a node's own features, which the skip connection hands to the head, are learned by heart.
tuned:
  encoder: ax
  normalize_features: true
  hidden: 64
  alpha: 0.01
  iterations: 1
  double: false
  self_loops: true
  dropout: 0.5
  implicit_lr: 1.0e-05
  lr: 0.01
  epochs: 1000
  patience: 50
