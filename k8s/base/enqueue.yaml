apiVersion: batch/v1
kind: CronJob
metadata:
  name: enqueue
spec:
  schedule: 0 3 * * *
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 6
      template:
        metadata:
          labels: {app: enqueue, part-of: hangtag}
        spec:
          restartPolicy: Never
          serviceAccountName: hangtag
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: enqueue
              image: hangtag-cpu
              # Named after the Kubernetes Job, so that a second try adds only what is missing.
              command: [hangtag, enqueue, $(FEED), --job, $(JOB_NAME)]
              envFrom: [{configMapRef: {name: hangtag}}, {secretRef: {name: hangtag}}]
              env:
                - {name: HANGTAG_REDIS_URL, value: "$(REDIS_SCHEME)://:$(REDIS_PASSWORD)@$(REDIS_ADDRESS)/0"}
                - name: JOB_NAME
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
              resources:
                requests: {cpu: 500m, memory: 512Mi}
                limits: {memory: 1536Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts: [{name: tmp, mountPath: /tmp}]
          volumes: [{name: tmp, emptyDir: {}}]
