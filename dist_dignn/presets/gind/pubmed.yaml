# The settings of GIND's authors.
normalize_features: true
hidden: 128
layers: 1
alpha: 0.148
implicit_dropout: 0
dropout: 0.2
iterations: 64
gradient_iterations: 5
double: false
rescale: true
self_loops: true
regularizer: laplacian
regularizer_weight: 4.9
implicit_lr: 8.0e-05
lr: 0.0139
implicit_weight_decay: 0.0001
weight_decay: 5.0e-06
epochs: 500
patience: 100
# What differs, unless the preset is `paper`. It takes a tenth of the time; neither comes to a fixed point.
tuned:
  hidden: 64
  iterations: 12
  gradient_iterations: 4
