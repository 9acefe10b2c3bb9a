# The settings of GIND's authors. With one iteration, the model is not at a fixed point.
normalize_features: true
hidden: 256
layers: 3
alpha: 0.56
implicit_dropout: 0
dropout: 0
iterations: 1
gradient_iterations: 1
double: true
rescale: false
self_loops: false
implicit_lr: 3.8e-06
lr: 0.0117
implicit_weight_decay: 5.0e-06
weight_decay: 1.0e-05
epochs: 1000
patience: 200
