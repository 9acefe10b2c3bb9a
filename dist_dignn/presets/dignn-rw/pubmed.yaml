# Table 6 of the DIGNN paper.
encoder: mlp
normalize_features: true
hidden: 64
mu: 2.5
dropout: 0.5
lr: 0.001
weight_decay: 1.0e-05
epochs: 1000
patience: 0
picard_iterations: 10
