# The settings of GIND's authors. With one iteration, the model is not at a fixed point.
hidden: 256
layers: 4
alpha: 0.08
dropout: 0
iterations: 1
gradient_iterations: 1
double: true
rescale: false
self_loops: true
lr: 0.0042
weight_decay: 0
batch_size: 1
epochs: 1000
patience: 200
