apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: laneway
resources: [namespace.yaml, deployment.yaml, service.yaml, disruption-budget.yaml]
# The name has a hash of the file, so a change rolls the pods.
configMapGenerator:
  - name: laneway
    files: [laneway.yaml]
# Name your own registry's copy of the image here.
images:
  - {name: laneway, newName: laneway, newTag: 0.1.0}
