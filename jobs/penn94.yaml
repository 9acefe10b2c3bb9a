# Penn94 with its preset, on the full graph, on four workers. SHARED is a folder that every node sees.
#
# ray job submit --runtime-env jobs/runtime-env.yaml -- python -m dist_dignn train penn94 --config jobs/penn94.yaml --out $SHARED/penn94 --resume
preset: penn94
workers: 4
splits: 5
experiment: penn94
