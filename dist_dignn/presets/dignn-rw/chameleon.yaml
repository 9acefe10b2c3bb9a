# Table 6 of the DIGNN paper.
encoder: ax
normalize_features: true
hidden: 128
mu: 2.2
dropout: 0.5
lr: 0.01
weight_decay: 0
epochs: 1000
patience: 0
picard_iterations: 10
# What differs, unless the preset is `paper`. Chosen on validation.
tuned:
  head: contrast
  hidden: 256
  dropout: 0.4
  lr: 0.005
  patience: 150
