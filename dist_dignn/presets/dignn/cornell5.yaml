# Table 7 of the DIGNN paper.
encoder: linkx
normalize_features: false
hidden: 32
mu: 2.5
dropout: 0.75
lr: 0.001
weight_decay: 0
epochs: 1000
patience: 0
picard_iterations: 4
# What differs, unless the preset is `paper`. The table overfits long before the last epoch.
# The width and the dropout were chosen on validation.
tuned:
  patience: 200
  dropout: 0.5
  hidden: 64
