# Table 6 of the DIGNN paper.
encoder: linkx
normalize_features: false
hidden: 32
mu: 2.1
dropout: 0.75
lr: 0.001
weight_decay: 0
epochs: 1000
patience: 0
picard_iterations: 10
# What differs, unless the preset is `paper`. These are Cornell5's settings, which validated best for dignn on Cornell5,
# Berkeley13 and Wisconsin87. They have not been measured on Penn94.
tuned:
  encoder: table
  label_inputs: 0.5
  mu: 20
  dropout: 0.5
  lr: 0.01
  weight_decay: 1.0e-05
  patience: 40
  hidden: 64
  linear_path: 0.7
