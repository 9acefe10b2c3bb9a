# The settings of GIND's authors.
hidden: 32
layers: 3
alpha: 0.1
dropout: 0.4
iterations: 16
gradient_iterations: 1
double: true
rescale: true
lr: 0.0011
weight_decay: 0
batch_size: 128
epochs: 1500
patience: 0
