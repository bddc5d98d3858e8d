apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: s3
spec:
  serviceName: s3
  replicas: 1
  selector:
    matchLabels: {app: s3}
  template:
    metadata:
      labels: {app: s3}
    spec:
      containers:
        - name: s3
          image: chrislusf/seaweedfs:4.18
          command: # the first upload makes the bucket
            - weed
            - server
            - -dir=/data
            - -ip=127.0.0.1 # all but S3 take no password, so they stay inside the container
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=512
            - -volume.max=0
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port=8333
            - -s3.port.iceberg=0
          env:
            - {name: AWS_ACCESS_KEY_ID, valueFrom: {secretKeyRef: {name: hangtag, key: AWS_ACCESS_KEY_ID}}}
            - {name: AWS_SECRET_ACCESS_KEY, valueFrom: {secretKeyRef: {name: hangtag, key: AWS_SECRET_ACCESS_KEY}}}
          readinessProbe: {httpGet: {path: /healthz, port: s3}}
          livenessProbe: {httpGet: {path: /healthz, port: s3}, failureThreshold: 6}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1536Mi}
          ports: [{name: s3, containerPort: 8333}]
          volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}] # for its sockets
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
  name: s3
spec:
  selector: {app: s3}
  ports: [{port: 8333}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: s3
spec:
  podSelector:
    matchLabels: {app: s3}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8333}]
      from:
        - podSelector:
            matchLabels: {part-of: hangtag}
