apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: laneway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: laneway}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric: {name: laneway_fast_queue_delay_microseconds} # From adapter-values.yaml.
        target: {type: AverageValue, averageValue: "500"}
  # Delay grows faster than load, so its ratio to the target would ask for too many GPUs at once.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 60
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
