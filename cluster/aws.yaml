# AWS: a small head, and up to eight GPU nodes that come when a job needs them. Give jobs an s3:// address as --out.
#
#   ray up cluster/aws.yaml
#   ray dashboard cluster/aws.yaml     # forwards the dashboard over SSH, for `ray job submit`
#
# Fill in the words in capitals. `ray up` gives the cluster your Ray token.
cluster_name: dist-dignn
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

# The security group that Ray makes admits SSH, and traffic between the nodes. Open nothing else.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # No worker runs here.
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      BlockDeviceMappings: *disk
      # Ray gives only the head a role. The workers need one that may read and write your bucket.
      IamInstanceProfile: {Name: WORKER_INSTANCE_PROFILE}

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
