# AWS: a small head, and up to eight GPU nodes that come when a job needs them. Give jobs an s3:// address as --out.
#
#   pip install boto3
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
      # The newest Deep Learning Base AMI of the region, with Docker, the NVIDIA Container Toolkit and driver 580 or
      # later. EC2 looks it up, so whoever runs `ray up` needs ssm:GetParameters.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
      # The role that Ray would make cannot start these workers. Make one with AmazonEC2FullAccess, ssm:GetParameters,
      # iam:PassRole on the workers' role, and the right to read and write your bucket.
      IamInstanceProfile: {Name: HEAD_INSTANCE_PROFILE}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      # A role that may read and write your bucket.
      IamInstanceProfile: {Name: WORKER_INSTANCE_PROFILE}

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
