#!/bin/bash
# Trains under SLURM, with a worker for each GPU and no Ray. From a folder that every node mounts:
#
#   sbatch jobs/slurm.sbatch penn94 runs/penn94
#
# Words after those two go to `train`. At the time limit the run writes a checkpoint, and the same command continues it.
#SBATCH --job-name=dist-dignn
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
set -eu
# torchrun would kill its workers 30 s after the signal, which may be too soon for their checkpoint.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=110

first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun torchrun --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node "${SLURM_GPUS_ON_NODE:-1}" \
    --rdzv-backend c10d --rdzv-id "$SLURM_JOB_ID" --rdzv-endpoint "$first:$((20000 + SLURM_JOB_ID % 10000))" \
    -m dist_dignn train "$1" --out "$2" --resume "${@:3}"
