# Sends this checkout's code to the cluster. The nodes need its dependencies installed (see docs/clusters.md).
working_dir: .
excludes: [".?*", "__pycache__", "/benchmarks", "/build", "/data", "/dist", "/docs", "/runs", "/tests", "*.arrow"]
