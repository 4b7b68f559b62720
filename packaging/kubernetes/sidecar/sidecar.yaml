# The worker starts as a copy of the gateway's container. That gives it the same user, volumes, paths,
# time zone and token, whatever they are named. The pod gives it the same loopback.
- {op: copy, from: /spec/template/spec/containers/0, path: /spec/template/spec/containers/1}

- {op: add, path: /spec/template/spec/containers/1/name, value: sessionwarden}
- {op: add, path: /spec/template/spec/containers/1/image, value: "sessionwarden:0.3.0"}
- {op: add, path: /spec/template/spec/containers/1/imagePullPolicy, value: IfNotPresent}
- {op: add, path: /spec/template/spec/containers/1/command, value: [/sessionwarden]}
# Until the gateway is up, messages wait for it and no store is created.
- op: add
  path: /spec/template/spec/containers/1/args
  value: [--offline=wait, --log-format=json, "--metrics-listen=0.0.0.0:9464"]
- op: add
  path: /spec/template/spec/containers/1/ports
  value: [{name: warden-metrics, containerPort: 9464}]
- op: add
  path: /spec/template/spec/containers/1/resources
  value:
    requests: {cpu: 10m, memory: 32Mi}
    # Room for an import or a pass over a large store.
    limits: {memory: 512Mi}
- op: add
  path: /spec/template/spec/containers/1/livenessProbe
  value:
    httpGet: {path: /healthz, port: warden-metrics}
    periodSeconds: 20
    timeoutSeconds: 5

# The rest is the gateway's alone. Each is added first, since removing a missing field is an error.
# The worker has no readiness probe: failing one would take the gateway out of its Service.
- {op: add, path: /spec/template/spec/containers/1/readinessProbe, value: {}}
- {op: remove, path: /spec/template/spec/containers/1/readinessProbe}
- {op: add, path: /spec/template/spec/containers/1/startupProbe, value: {}}
- {op: remove, path: /spec/template/spec/containers/1/startupProbe}
- {op: add, path: /spec/template/spec/containers/1/lifecycle, value: {}}
- {op: remove, path: /spec/template/spec/containers/1/lifecycle}
