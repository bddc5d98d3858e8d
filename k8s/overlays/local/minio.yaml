apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: minio
spec:
  serviceName: minio
  replicas: 1
  selector:
    matchLabels: {app: minio}
  template:
    metadata:
      labels: {app: minio}
    spec:
      containers:
        - name: minio
          image: minio/minio:RELEASE.2025-01-20T14-49-07Z
          # A folder in the data directory is a bucket.
          command: [sh, -c, "mkdir -p /data/hangtag && exec minio server /data --address 0.0.0.0:9000 --certs-dir /data/.certs"]
          env:
            - {name: MINIO_ROOT_USER, valueFrom: {secretKeyRef: {name: hangtag, key: AWS_ACCESS_KEY_ID}}}
            - {name: MINIO_ROOT_PASSWORD, valueFrom: {secretKeyRef: {name: hangtag, key: AWS_SECRET_ACCESS_KEY}}}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_UPDATE, value: "off"}
          readinessProbe: {httpGet: {path: /minio/health/cluster, port: minio}}
          livenessProbe: {httpGet: {path: /minio/health/live, port: minio}, failureThreshold: 6}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          ports: [{name: minio, containerPort: 9000}]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: minio
spec:
  selector: {app: minio}
  ports: [{port: 9000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: minio
spec:
  podSelector:
    matchLabels: {app: minio}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9000}]
      from:
        - podSelector:
            matchLabels: {part-of: hangtag}
