# Cornell5 with its preset, on two workers. SHARED is a folder that every node sees.
#
# ray job submit --runtime-env jobs/runtime-env.yaml -- python -m dist_dignn train cornell5 --config jobs/cornell5.yaml --out $SHARED/cornell5
preset: cornell5
workers: 2
experiment: cornell5
