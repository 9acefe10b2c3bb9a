# A space for `tune --space`. docs/sweeps.md has the forms.
hidden: [32, 64, 128]
mu: {log_uniform: [0.5, 40]}
lr: {log_uniform: [0.0005, 0.02]}
dropout: {uniform: [0.1, 0.8]}
weight_decay: [0, 1.0e-5, 1.0e-4]
