# A server with two replicas, which runs until `ray job stop`. This file is the job's runtime env.
# SHARED is a folder that every node sees. Off loopback it needs DIST_DIGNN_TOKEN, which the head node's environment must have.
#
# ray job submit --no-wait --runtime-env jobs/serve.yaml -- python -m dist_dignn serve $SHARED/demo --host 0.0.0.0 --replicas 2
working_dir: .
excludes: [".?*", "__pycache__", "/benchmarks", "/build", "/data", "/dist", "/docs", "/runs", "/tests", "*.arrow"]
env_vars:
  # The time in which the server answers the requests under way, and removes its replicas.
  RAY_JOB_STOP_WAIT_TIME_S: "60"
