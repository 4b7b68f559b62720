# An init container puts the image's plugin into the state's extensions folder, where the gateway finds it.
# If the gateway's config has plugins.allow, add "sessionwarden" to it.
# It starts as a copy of the worker's container, and runs last, after any that prepare the volume.
- {op: copy, from: /spec/template/spec/containers/1, path: /spec/template/spec/containers/2}
- {op: add, path: /spec/template/spec/containers/2/name, value: sessionwarden-plugin}
- {op: add, path: /spec/template/spec/containers/2/args, value: [plugin, write]}
- {op: remove, path: /spec/template/spec/containers/2/ports}
- {op: remove, path: /spec/template/spec/containers/2/livenessProbe}
- {op: move, from: /spec/template/spec/containers/2, path: /spec/template/spec/initContainers/-}
