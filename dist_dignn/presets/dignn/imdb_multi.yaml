# Table 7 of the DIGNN paper.
encoder: mlp
hidden: 64
mu: 1.25
dropout: 0
lr: 0.001
weight_decay: 1.0e-05
batch_size: 128
epochs: 1000
patience: 0
picard_iterations: 20
