# One pass every ten minutes, for a volume whose gateway is mostly stopped, or that has none.
# This pod has its own loopback, so while the gateway runs, work waits. Beside one, use the sidecar.
# Set the image, TZ, the claim, and the label of the gateway's pod.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: sessionwarden
spec:
  schedule: "*/10 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  jobTemplate:
    spec:
      # The next pass is the retry.
      backoffLimit: 0
      # More than the jobs' time budgets added up.
      activeDeadlineSeconds: 7200
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # The gateway's lock shows only on its own node. A local volume binds this pod to that node,
          # and a ReadWriteOnce block volume attaches nowhere else while the gateway has it.
          # The affinity is only preferred, so that a pass also runs when there is no gateway pod.
          affinity:
            podAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
                - weight: 100
                  podAffinityTerm:
                    topologyKey: kubernetes.io/hostname
                    labelSelector:
                      matchLabels: {statefulset.kubernetes.io/pod-name: openclaw-0}
          # Leaves the image's plugin on the volume, for the gateway's next start.
          initContainers:
            - name: sessionwarden-plugin
              image: &image sessionwarden:0.3.0
              args: [plugin, write]
              resources: &resources
                requests: {cpu: 100m, memory: 64Mi}
                limits: {memory: 512Mi}
              securityContext: &security
                # The gateway's user.
                runAsUser: 1000
                runAsGroup: 1000
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts: &mounts
                - {name: state, mountPath: /home/node/.openclaw}
          containers:
            - name: sessionwarden
              image: *image
              args: [--run-once, --log-format=json]
              env:
                # The gateway's zone, so that both agree on the hour of the daily reset.
                - {name: TZ, value: UTC}
              resources: *resources
              securityContext: *security
              volumeMounts: *mounts
          volumes:
            - name: state
              persistentVolumeClaim: {claimName: state-openclaw-0}
