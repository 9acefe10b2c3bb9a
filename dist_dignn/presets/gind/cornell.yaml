# The settings of GIND's authors.
normalize_features: false
hidden: 128
layers: 1
alpha: 0.01
implicit_dropout: 0.7
dropout: 0
iterations: 36
gradient_iterations: 4
double: true
rescale: true
self_loops: false
implicit_lr: 1.1e-06
lr: 0.0464
implicit_weight_decay: 0.0005
weight_decay: 0.0001
epochs: 1000
patience: 200
