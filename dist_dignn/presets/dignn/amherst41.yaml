# Table 7 of the DIGNN paper.
encoder: linkx
normalize_features: false
hidden: 64
mu: 2.5
dropout: 0.5
lr: 0.01
weight_decay: 0
epochs: 1000
# The paper runs every epoch (patience: 0), but the table overfits long before the last.
patience: 200
picard_iterations: 20
