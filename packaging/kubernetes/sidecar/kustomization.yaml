# Adds the worker to each StatefulSet or Deployment that has the label sessionwarden=sidecar.
# The gateway must be the pod's first container.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
    target:
      kind: StatefulSet|Deployment
      labelSelector: sessionwarden=sidecar
