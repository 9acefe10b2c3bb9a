# Table 7 of the DIGNN paper.
encoder: mlp
normalize_features: true
hidden: 64
mu: 2.1
dropout: 0.75
lr: 0.01
weight_decay: 1.0e-05
epochs: 1000
patience: 0
picard_iterations: 20
# What differs, unless the preset is `paper`. Where neighbors agree, features should spread farther.
tuned:
  mu: 0.3
  dropout: 0.5
  patience: 100
