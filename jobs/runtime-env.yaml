# Sends this checkout's code to the cluster. The nodes need its dependencies installed (see docs/clusters.md).
working_dir: .
excludes: [".?*", "__pycache__", "/benchmarks", "/build", "/data", "/dist", "/docs", "/runs", "/tests", "*.arrow"]
env_vars:
  # `ray job stop` kills a job after 3 s by default, which is too soon for its checkpoint.
  RAY_JOB_STOP_WAIT_TIME_S: "120"
  # Large tensors in huge pages, which fault far less.
  THP_MEM_ALLOC_ENABLE: "1"
  # Name your MLflow server here, unless the head node's environment does, as in the configs of cluster/.
  # MLFLOW_TRACKING_URI: http://mlflow.internal:5000
