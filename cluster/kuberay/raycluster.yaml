# A head, and up to eight GPU pods that come when a job needs them. It needs KubeRay 1.6 or later, a ReadWriteMany
# claim named `shared`, and a secret named `mlflow` with MLFLOW_TRACKING_URI, _USERNAME and _PASSWORD. The GPU nodes need
# NVIDIA's driver, 580 or later: on GKE, make their pool with gpu-driver-version=latest.
#
#   kubectl apply --filename cluster/kuberay/raycluster.yaml
#   kubectl port-forward service/dist-dignn-head-svc 8265     # for `ray job submit`; the token is in the secret dist-dignn
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: dist-dignn
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
    env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}]
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0", num-gpus: "0"}  # No worker runs here.
    template:
      spec:
        containers:
          - name: ray-head
            image: YOUR_REGISTRY/dist-dignn
            # On a GPU node, the image's `all` would show the head GPUs that belong to other pods.
            env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}]
            envFrom: [{secretRef: {name: mlflow}}]
            resources:
              limits: {cpu: "2", memory: 16Gi}
            volumeMounts: [{name: shared, mountPath: /shared}]
        volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: YOUR_REGISTRY/dist-dignn
              resources:
                limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
              volumeMounts: [{name: shared, mountPath: /shared}]
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
