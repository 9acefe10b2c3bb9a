# Penn94 with its preset, on the full graph, on four workers with a GPU each; add --gpus 0 to go without.
# SHARED is a folder that every node sees.
#
# ray job submit --runtime-env jobs/runtime-env.yaml -- python -m dist_dignn train penn94 --config jobs/penn94.yaml --out $SHARED/penn94 --resume
preset: penn94
workers: 4
gpus: 1
splits: 5
experiment: penn94
