# One sweep on a cluster of its own, which is deleted afterwards. It needs what raycluster.yaml needs.
#
#   kubectl apply --filename cluster/kuberay/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: penn94-sweep
spec:
  entrypoint: >-
    python -m dist_dignn tune penn94 --config /opt/dist-dignn/jobs/penn94-sweep.yaml
    --space /opt/dist-dignn/jobs/space.yaml --trials 60 --time-budget 2h --out /shared/penn94-sweep --resume
  # With --resume, a second attempt goes on where the first one ended.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0", num-gpus: "0"}
      template:
        spec:
          containers:
            - name: ray-head
              image: YOUR_REGISTRY/dist-dignn
              env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}]
              envFrom: [{secretRef: {name: mlflow}}]
              resources:
                limits: {cpu: "2", memory: 16Gi}
              volumeMounts: [{name: shared, mountPath: /shared}]
          volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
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
