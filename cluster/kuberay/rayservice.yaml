# A server for the model in /shared/model, which may be a symbolic link to a run. It needs what raycluster.yaml needs.
#
#   kubectl create secret generic dist-dignn --from-literal=DIST_DIGNN_TOKEN=$(openssl rand -hex 32)
#   kubectl apply --filename cluster/kuberay/rayservice.yaml
#
# Within Kubernetes, it then answers at dist-dignn-serve-svc:8000.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: dist-dignn
spec:
  serveConfigV2: |
    applications:
      - name: dist-dignn
        import_path: dist_dignn.api.serve:application
        args: {model: /shared/model, replicas: 2, threads: 2}
  rayClusterConfig:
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
              envFrom: [{secretRef: {name: mlflow}}, {secretRef: {name: dist-dignn}}]
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts: [{name: shared, mountPath: /shared}]
          volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
    workerGroupSpecs:
      - groupName: replicas
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: YOUR_REGISTRY/dist-dignn
                env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}]
                envFrom: [{secretRef: {name: mlflow}}, {secretRef: {name: dist-dignn}}]
                resources:
                  limits: {cpu: "2", memory: 16Gi}
                volumeMounts: [{name: shared, mountPath: /shared}]
            volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
