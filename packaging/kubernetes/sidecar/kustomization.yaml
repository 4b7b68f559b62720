# Adds the worker and its gateway plugin to each StatefulSet or Deployment that has the label sessionwarden=sidecar.
# The gateway must be the pod's first container.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
    target: &gateways
      kind: StatefulSet|Deployment
      labelSelector: sessionwarden=sidecar
  # plugin.yaml appends to this list, so it must exist. Merging an empty one keeps what is in it.
  - patch: |
      kind: any
      metadata: {name: any}
      spec: {template: {spec: {initContainers: []}}}
    target: *gateways
  - path: plugin.yaml
    target: *gateways
