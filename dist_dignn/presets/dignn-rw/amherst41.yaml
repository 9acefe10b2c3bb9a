# Table 6 of the DIGNN paper.
encoder: linkx
normalize_features: false
hidden: 64
mu: 2.5
dropout: 0.5
lr: 0.01
weight_decay: 1.0e-04
epochs: 1000
patience: 0
picard_iterations: 20
# What differs, unless the preset is `paper`. The table overfits long before the last epoch.
tuned:
  patience: 200
