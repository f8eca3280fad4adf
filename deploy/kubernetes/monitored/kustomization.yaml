# The base, scraped by the Prometheus Operator, and scaled through prometheus-adapter.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: laneway
resources: [../base, pod-monitor.yaml, autoscaler.yaml]
# The autoscaler owns the count.
patches:
  - target: {kind: Deployment, name: laneway}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
