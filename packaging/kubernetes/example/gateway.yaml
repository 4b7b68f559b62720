# Stands in for your gateway. Each replica gets its own volume and its own worker.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: openclaw
  labels:
    sessionwarden: sidecar
spec:
  serviceName: openclaw
  replicas: 1
  selector:
    matchLabels: {app: openclaw}
  template:
    metadata:
      labels: {app: openclaw}
    spec:
      securityContext:
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: registry.example/openclaw:2026.9.6
          env:
            - {name: TZ, value: Europe/Rome}
            - name: OPENCLAW_GATEWAY_TOKEN
              valueFrom:
                secretKeyRef: {name: openclaw-secrets, key: OPENCLAW_GATEWAY_TOKEN}
          ports:
            - {name: gateway, containerPort: 18789}
          readinessProbe:
            tcpSocket: {port: gateway}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /home/node/.openclaw}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        # A local or block volume. SQLite's WAL is unsafe on NFS and its like.
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
