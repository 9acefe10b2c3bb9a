# GCP: a small head, and up to eight GPU nodes that come when a job needs them. Give jobs a gs:// address as --out.
#
#   pip install google-api-python-client
#   ray up cluster/gcp.yaml
#   ray dashboard cluster/gcp.yaml     # forwards the dashboard over SSH, for `ray job submit`
#
# Fill in the words in capitals. `ray up` gives the cluster your Ray token.
cluster_name: dist-dignn
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

# The default network admits SSH, and traffic between the nodes. Open nothing else.
provider:
  type: gcp
  region: us-central1
  availability_zone: us-central1-a
  project_id: YOUR_PROJECT
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # No worker runs here.
    node_config:
      machineType: n2-standard-4
      disks: &disk
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 200
            # G2 machines support neither pd-standard nor the Deep Learning VM images. The zone is the provider's.
            diskType: zones/us-central1-a/diskTypes/pd-balanced
            # CUDA 13 needs driver 580 or later.
            sourceImage: projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-amd64-with-nvidia-580
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      machineType: g2-standard-8
      disks: *disk
      scheduling: {onHostMaintenance: TERMINATE}
      # Ray gives only the head an account. The workers need one that may read and write your bucket.
      serviceAccounts:
        - email: WORKER_SERVICE_ACCOUNT
          scopes: [https://www.googleapis.com/auth/devstorage.read_write]

# The NVIDIA Container Toolkit, and then Docker, which looks for the toolkit when it starts.
initialization_commands:
  - cloud-init status --wait || true  # The first boot holds apt's locks. Mere warnings make this fail.
  - >-
    curl --fail --silent --show-error --location https://nvidia.github.io/libnvidia-container/gpgkey
    | sudo gpg --batch --yes --dearmor --output /usr/share/keyrings/nvidia-container-toolkit-keyring.gpg
  - >-
    echo 'deb [signed-by=/usr/share/keyrings/nvidia-container-toolkit-keyring.gpg]
    https://nvidia.github.io/libnvidia-container/stable/deb/amd64 /'
    | sudo tee /etc/apt/sources.list.d/nvidia-container-toolkit.list
  - sudo apt-get update
  - sudo DEBIAN_FRONTEND=noninteractive apt-get --option DPkg::Lock::Timeout=600 install --yes nvidia-container-toolkit
  - sudo DEBIAN_FRONTEND=noninteractive apt-get --option DPkg::Lock::Timeout=600 install --yes docker.io
  # The group holds from the next login, and Ray keeps its last one for ten seconds.
  - sudo usermod --append --groups docker $USER && sleep 11

docker:
  image: YOUR_REGISTRY/dist-dignn  # For a private registry, add its login to initialization_commands.
  container_name: dist-dignn
  run_options:
    - --ulimit nofile=65536:65536
  head_run_options:
    - --env MLFLOW_TRACKING_URI=http://MLFLOW_HOST:5000
  # Left to itself, Ray starts the container without a GPU if it finds no NVIDIA runtime, and still counts one.
  worker_run_options:
    - --gpus all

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
