# Small, since a thousand graphs are soon learned by heart. The rate falls to zero by the last epoch.
tuned:
  hidden: 32
  layers: 2
  lr: 0.005
  schedule: cosine
  epochs: 40
  patience: 0
