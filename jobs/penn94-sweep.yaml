# A sweep on Penn94 with two trials on each GPU. SHARED is a folder that every node sees.
#
# ray job submit --runtime-env jobs/runtime-env.yaml -- python -m dist_dignn tune penn94 --config jobs/penn94-sweep.yaml --space jobs/space.yaml --trials 60 --time-budget 2h --out $SHARED/penn94-sweep --resume
preset: penn94
gpus: 0.5
threads: 2
splits: 5
experiment: penn94
