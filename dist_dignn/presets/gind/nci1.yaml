# The settings of GIND's authors.
hidden: 32
layers: 3
alpha: 0.5
dropout: 0
iterations: 16
gradient_iterations: 1
double: true
rescale: true
lr: 0.001
weight_decay: 0
batch_size: 128
epochs: 2000
patience: 0
