# Table 6 of the DIGNN paper.
encoder: mlp
normalize_features: true
hidden: 64
mu: 2.1
dropout: 0.5
lr: 0.001
weight_decay: 0
epochs: 1000
patience: 0
picard_iterations: 10
# What differs, unless the preset is `paper`. Chosen on validation.
tuned:
  hidden: 256
  mu: 1.5
  dropout: 0.8
  weight_decay: 0.001
  patience: 40
  linear_path: 0.5
  linear_features: 3
