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
# What differs, unless the preset is `paper`. Chosen on validation.
tuned:
  encoder: table
  label_inputs: 0.5
  mu: 20
  weight_decay: 1.0e-05
  patience: 40
  linear_path: 0.5
  linear_features: 0.3
