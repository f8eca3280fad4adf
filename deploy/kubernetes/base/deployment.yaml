apiVersion: apps/v1
kind: Deployment
metadata:
  name: laneway
spec:
  replicas: 2
  # A pod beyond the count would wait for a GPU that the cluster may not have.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: laneway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: laneway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40 # The pause below, the server's drain of 25 s, and a margin.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: laneway}
      containers:
        - name: laneway
          image: laneway
          args: [serve, --config, /etc/laneway/laneway.yaml]
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          # The request fits a node of four cores, beside Kubernetes' own share. The limit is
          # higher, since threads spin, and a quota that they used up would stop them all.
          resources:
            requests: {cpu: 3}
            limits: {nvidia.com/gpu: 1, cpu: 6, memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          startupProbe: # Ten minutes to load the models.
            grpc: {port: 8001, service: readiness}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            grpc: {port: 8001, service: readiness}
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            grpc: {port: 8001, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop: # The pod leaves the service's endpoints before it starts to refuse.
              sleep: {seconds: 5}
          volumeMounts:
            - {name: config, mountPath: /etc/laneway, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: config, configMap: {name: laneway}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
