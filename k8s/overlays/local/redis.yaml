apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  replicas: 1
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      containers:
        - name: redis
          image: redis:8.8.0
          command:
            - redis-server
            - --bind
            - 0.0.0.0
            - --port
            - "6379"
            - --dir
            - /data
            - --appendonly
            - "yes"
            - --maxmemory
            - 1gb
            - --maxmemory-policy
            - noeviction
            - --requirepass
            - $(REDIS_PASSWORD)
          env:
            - {name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: hangtag, key: REDIS_PASSWORD}}}
          readinessProbe: {tcpSocket: {port: redis}}
          livenessProbe: {tcpSocket: {port: redis}, failureThreshold: 6}
          resources:
            requests: {cpu: 250m, memory: 1280Mi}
            limits: {memory: 2560Mi} # rewriting the append-only file can double it
          ports: [{name: redis, containerPort: 6379}]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app: redis}
  ports: [{port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector:
    matchLabels: {app: redis}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchLabels: {part-of: hangtag}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: keda}
