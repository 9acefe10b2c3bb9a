# Table 6 of the DIGNN paper.
encoder: mlp
head: residual
hidden: 256
mu: 2.0
dropout: 0.1
lr: 0.01
weight_decay: 0
batch_size: 1
epochs: 1000
patience: 0
picard_iterations: 50
