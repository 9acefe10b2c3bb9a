# The image of every Ray node. From the checkout's root:
#
#   docker build --file cluster/Dockerfile --tag YOUR_REGISTRY/dist-dignn .
#
# PyPI's PyTorch brings its own CUDA libraries, so a GPU host needs only its driver and the NVIDIA Container Toolkit.
FROM python:3.11-slim

# The cluster launcher needs rsync and ssh, and KubeRay's probes wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY constraints.txt pyproject.toml README.md /opt/dist-dignn/
COPY dist_dignn /opt/dist-dignn/dist_dignn
# The autoscaler on the head calls the cloud's API.
RUN pip install --no-cache-dir --constraint /opt/dist-dignn/constraints.txt \
    /opt/dist-dignn boto3 google-api-python-client

ENV RAY_USAGE_STATS_ENABLED=0 RAY_GRAFANA_HOST=DISABLED MLFLOW_DISABLE_TELEMETRY=true
WORKDIR /opt/dist-dignn
COPY jobs jobs
