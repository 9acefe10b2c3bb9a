# A large graph from Parquet to predictions. Each command goes on where it was stopped.
# SHARED is a folder that every node sees, or an s3:// or gs:// address. It has the folders edges and nodes.
#
# ray job submit --runtime-env jobs/runtime-env.yaml -- python -m dist_dignn import --edges $SHARED/edges --nodes $SHARED/nodes --split split --workers 2 --out $SHARED/graph
# ray job submit --runtime-env jobs/runtime-env.yaml -- python -m dist_dignn train $SHARED/graph --config jobs/large.yaml --workers 2 --out $SHARED/large --resume
# ray job submit --runtime-env jobs/runtime-env.yaml -- python -m dist_dignn predict $SHARED/large --workers 2 --out $SHARED/predictions/
model: dignn
hidden: 32
batch_size: 1024
fanout: [10, 10]
epochs: 5
experiment: large
