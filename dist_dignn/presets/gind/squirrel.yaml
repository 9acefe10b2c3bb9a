# The settings of GIND's authors. With one iteration, the model is not at a fixed point.
normalize_features: true
hidden: 256
layers: 3
alpha: 0.68
implicit_dropout: 0
dropout: 0
iterations: 1
gradient_iterations: 1
double: true
rescale: false
self_loops: false
implicit_lr: 9.5e-05
lr: 0.0254
implicit_weight_decay: 1.0e-05
weight_decay: 0
epochs: 1000
patience: 200
