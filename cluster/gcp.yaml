# GCP: a small head, and up to eight GPU nodes that come when a job needs them. Give jobs a gs:// address as --out.
#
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
            # An image with Docker, the NVIDIA driver and the NVIDIA Container Toolkit, such as a Deep Learning VM.
            sourceImage: projects/IMAGE_PROJECT/global/images/family/IMAGE_FAMILY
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

docker:
  image: YOUR_REGISTRY/dist-dignn
  container_name: dist-dignn
  run_options:
    - --ulimit nofile=65536:65536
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
