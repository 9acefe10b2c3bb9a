# Machines of your own, with Docker, SSH access, and a folder /shared that all of them mount. One with a GPU needs
# NVIDIA's driver, 580 or later, and the NVIDIA Container Toolkit. Ray passes its GPUs on only if `nvidia-smi` works and
# Docker lists NVIDIA's runtime, so run this there once, and check afterwards that `ray status` counts them:
#
#   sudo nvidia-ctk runtime configure --runtime=docker && sudo systemctl restart docker
#
# Then, on your own machine:
#
#   ray up cluster/on-premises.yaml
#   ray dashboard cluster/on-premises.yaml     # forwards the dashboard over SSH, for `ray job submit`
#
# Fill in the words in capitals. `ray up` gives the cluster your Ray token.
cluster_name: dist-dignn
auth_mode: token
min_workers: 2
max_workers: 2

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [FIRST_WORKER_ADDRESS, SECOND_WORKER_ADDRESS]
auth:
  ssh_user: YOUR_USER

docker:
  image: YOUR_REGISTRY/dist-dignn  # For a private registry, add its login to initialization_commands.
  container_name: dist-dignn
  run_options:
    - --ulimit nofile=65536:65536
    - --volume /shared:/shared
  head_run_options:
    - --env MLFLOW_TRACKING_URI=http://MLFLOW_HOST:5000

# The login for the MLflow server, as docs/mlflow.md describes it.
file_mounts:
  ~/.mlflow/credentials: ~/.mlflow/credentials

# The image has everything.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
