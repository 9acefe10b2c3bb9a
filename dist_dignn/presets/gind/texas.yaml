# The settings of GIND's authors.
normalize_features: false
hidden: 128
layers: 1
alpha: 0.02
implicit_dropout: 0.5
dropout: 0
iterations: 36
gradient_iterations: 4
double: true
rescale: true
self_loops: false
implicit_lr: 1.3e-06
lr: 0.0276
implicit_weight_decay: 0
weight_decay: 0.0005
epochs: 1000
patience: 200
