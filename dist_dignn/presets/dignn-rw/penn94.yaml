# Table 6 of the DIGNN paper.
encoder: linkx
normalize_features: false
hidden: 32
mu: 2.1
dropout: 0.75
lr: 0.001
weight_decay: 0
epochs: 1000
# The paper runs every epoch (patience: 0), but the table overfits long before the last.
patience: 200
picard_iterations: 10
