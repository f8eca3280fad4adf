# KServe downloads an InferenceService's storageUri to /mnt/models. That folder must have a
# laneway.yaml, with the files that it names.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: laneway
spec:
  annotations: {prometheus.kserve.io/port: "8002", prometheus.kserve.io/path: /metrics}
  supportedModelFormats:
    - {name: laneway, version: "1", autoSelect: true, priority: 1}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: laneway:python # Name your own registry's copy here.
      # KServe sends requests to port 8080, unless the InferenceService names port 9000 as h2c.
      args:
        - serve
        - --config=/mnt/models/laneway.yaml
        - --http=0.0.0.0:8080
        - --listen=0.0.0.0:9000
        - --metrics=0.0.0.0:8002
        - --device=cuda
      resources:
        requests: {cpu: "3", memory: 8Gi}
        limits: {nvidia.com/gpu: "1", cpu: "6", memory: 8Gi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      readinessProbe: # The port opens before the models have loaded.
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        periodSeconds: 10
        timeoutSeconds: 5
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
