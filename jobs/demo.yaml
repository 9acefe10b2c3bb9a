# A generated graph, so that nothing is downloaded: a run on two workers, and a sweep with one worker a trial.
# SHARED is a folder that every node sees.
#
# ray job submit --runtime-env jobs/runtime-env.yaml -- python -m dist_dignn train demo --config jobs/demo.yaml --workers 2 --out $SHARED/demo --resume
# ray job submit --runtime-env jobs/runtime-env.yaml -- python -m dist_dignn tune demo --config jobs/demo.yaml --trials 8 --out $SHARED/demo-sweep --resume
hidden: 32
epochs: 60
patience: 20
experiment: demo
