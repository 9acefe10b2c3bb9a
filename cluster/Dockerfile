# The image of every Ray node. From the checkout's root:
#
#   docker build --platform linux/amd64 --file cluster/Dockerfile --tag YOUR_REGISTRY/dist-dignn .
#
# PyPI's PyTorch brings CUDA 13, so a GPU host needs only NVIDIA's driver, 580 or later, and the NVIDIA Container Toolkit.
#
# It has no torch-scatter or torch-sparse. Without a CUDA compiler they are built for the CPU only, and PyG sends CUDA
# tensors to them whenever they are installed. dist-dignn's own kernels need neither.
FROM python:3.11-slim

# The cluster launcher needs rsync and ssh, KubeRay's probes wget, and Triton a C compiler. The base has Python.h.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev libgomp1 openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY constraints.txt pyproject.toml README.md /opt/dist-dignn/
COPY dist_dignn /opt/dist-dignn/dist_dignn
# The autoscaler on the head calls the cloud's API.
RUN pip install --no-cache-dir --constraint /opt/dist-dignn/constraints.txt \
    '/opt/dist-dignn[serve]' boto3 google-api-python-client

# Without these, NVIDIA's runtime adds no GPU and no driver. `compute` is CUDA, and `utility` is NVML, by which Ray counts
# GPUs. Kubernetes narrows `all` only for a container that asks for a GPU: set it to `void` in any other.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here and leaves the linker's cache as it is. Triton, too, then looks in LD_LIBRARY_PATH.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
ENV RAY_USAGE_STATS_ENABLED=0 RAY_GRAFANA_HOST=DISABLED MLFLOW_DISABLE_TELEMETRY=true THP_MEM_ALLOC_ENABLE=1
# The common kernels, compiled now and not on every new node. A node with another kind of CPU compiles them again.
RUN export DIST_DIGNN_HOME=/tmp/first-run \
    && dist-dignn train demo --epochs 1 --gpus 0 --out $DIST_DIGNN_HOME/run && rm -rf $DIST_DIGNN_HOME
WORKDIR /opt/dist-dignn
COPY jobs jobs
