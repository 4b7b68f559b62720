# A gateway with the worker added. Your own kustomization needs the component and the image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
components:
  - ../sidecar
images:
  - name: sessionwarden
    newName: registry.example/sessionwarden
