# The settings of GIND's authors.
normalize_features: false
hidden: 128
layers: 1
alpha: 0.07
implicit_dropout: 0.6
dropout: 0
iterations: 32
gradient_iterations: 4
double: true
rescale: true
self_loops: false
implicit_lr: 1.4e-05
lr: 0.0192
implicit_weight_decay: 0
weight_decay: 0.0001
epochs: 1000
patience: 200
