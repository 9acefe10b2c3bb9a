# One range in place of three takes a third less time. The rate falls to zero by the last epoch.
tuned:
  hidden: 64
  layers: 4
  ranges: 1
  mu: 0.3
  dropout: 0.1
  lr: 0.005
  schedule: cosine
  epochs: 60
  patience: 0
  eval_every: 2
