# Workers that KEDA 2.14 or later starts from zero while work waits. Each leaves by itself.
# Fill in the image, the site's address (twice) and the GPU, and see docs/clusters.md.
apiVersion: v1
kind: Namespace
metadata:
  name: consortium-workers
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: consortium-worker, namespace: consortium-workers}
spec:
  secretTargetRef:
    - {parameter: token, name: consortium-worker, key: CONSORTIUM_WORKER_TOKEN}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata: {name: consortium-worker, namespace: consortium-workers}
spec:
  maxReplicaCount: 8
  pollingInterval: 60
  # Changing this file leaves the jobs that are at work alone.
  rollout: {strategy: gradual}
  triggers:
    # A worker for each device-hour that waits, fits this GPU, and would be given to this token.
    - type: metrics-api
      authenticationRef: {name: consortium-worker}
      metadata:
        url: https://bench.example.org/metrics
        authMode: bearer
        format: prometheus
        valueLocation: consortium_waiting_device_hours{memory_gib="80"}
        targetValue: "1"
  jobTargetRef:
    # Whatever it leaves undone shows in the metric again.
    backoffLimit: 0
    ttlSecondsAfterFinished: 3600
    template:
      spec:
        restartPolicy: Never
        # Time to finish a step and send its checkpoint.
        terminationGracePeriodSeconds: 120
        automountServiceAccountToken: false
        securityContext:
          runAsNonRoot: true
          runAsUser: 1000
          fsGroup: 1000
          seccompProfile: {type: RuntimeDefault}
        tolerations:
          - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        containers:
          - name: worker
            image: registry.example.org/consortium-worker:0.3.0
            command: [consortium-worker, start, --exit-when-idle, "300", --drain-seconds, "0"]
            env:
              - {name: CONSORTIUM_URL, value: "https://bench.example.org"}
            envFrom:
              - secretRef: {name: consortium-worker}
            resources:
              requests: {cpu: "4", ephemeral-storage: 220Gi}
              limits: {nvidia.com/gpu: "1", memory: 96Gi}
            securityContext:
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts:
              - {name: home, mountPath: /data}
              # The ranks of a split model talk through shared memory.
              - {name: shared-memory, mountPath: /dev/shm}
        volumes:
          - {name: home, emptyDir: {}}
          - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
