# Preprocesses Reddit on CPU workers and trains on a GPU, under KubeRay 1.5.1 or later. See docs/deployment.md.
# It needs the two images in your registry, and a ReadWriteMany volume claim named infomlp-data.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: infomlp
spec:
  # Without `sh -c`, the second command would run in the pod that submits the first.
  entrypoint: >-
    sh -c "python /opt/jobs/preprocess.py reddit --out /data/store --machines 4
    && python /opt/jobs/train.py /data/store --out /data/model"
  backoffLimit: 2 # a retry gets a new cluster, and resumes from the volume
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext: &user
            runAsNonRoot: true
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
          volumes: &volumes
            - name: data
              persistentVolumeClaim:
                claimName: infomlp-data
          containers:
            - name: head
              image: registry.example.com/infomlp:cpu
              resources:
                limits: {cpu: "1", memory: 4Gi}
              env: &environment
                - name: INFOMLP_DATA
                  value: /data/datasets
              volumeMounts: &mounts
                - name: data
                  mountPath: /data
              # The probes that KubeRay 1.5 would add need wget, which the images lack.
              readinessProbe: &probe
                httpGet: {path: /api/healthz, port: 52365}
                initialDelaySeconds: 10
                timeoutSeconds: 5
                failureThreshold: 60
              livenessProbe: *probe
    workerGroupSpecs:
      - groupName: cpu
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            volumes: *volumes
            containers:
              - name: worker
                image: registry.example.com/infomlp:cpu
                resources:
                  limits: {cpu: "8", memory: 32Gi}
                env: *environment
                volumeMounts: *mounts
                readinessProbe: *probe
                livenessProbe: *probe
      # Delete this group to train on a CPU.
      - groupName: gpu
        minReplicas: 0
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            volumes: *volumes
            containers:
              - name: worker
                image: registry.example.com/infomlp:cuda
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
                env: *environment
                volumeMounts: *mounts
                readinessProbe: *probe
                livenessProbe: *probe
