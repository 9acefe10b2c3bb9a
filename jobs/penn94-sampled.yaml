# Penn94 by neighbor sampling, on two workers with a GPU each; add --gpus 0 to go without.
# SHARED is a folder that every node sees.
#
# ray job submit --runtime-env jobs/runtime-env.yaml -- python -m dist_dignn train penn94 --config jobs/penn94-sampled.yaml --out $SHARED/penn94-sampled --resume
preset: penn94
workers: 2
gpus: 1
batch_size: 1024
fanout: [10, 10]
# An epoch has 19 steps, so it needs far fewer epochs than the preset's.
epochs: 100
patience: 20
experiment: penn94
