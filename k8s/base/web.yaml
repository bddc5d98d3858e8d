apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, part-of: hangtag}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
    spec:
      serviceAccountName: hangtag
      containers:
        - name: web
          image: hangtag-cpu
          command: [hangtag, serve, --host, 0.0.0.0, --port, "8000", --metrics-port, "9100"]
          ports: [{name: http, containerPort: 8000}, {name: metrics, containerPort: 9100}]
          envFrom: [{configMapRef: {name: hangtag}}, {secretRef: {name: hangtag}}]
          env:
            # A secret of its own, so that the workers do not hold it.
            - {name: HANGTAG_TOKEN, valueFrom: {secretKeyRef: {name: hangtag-web, key: HANGTAG_TOKEN}}}
            - {name: HANGTAG_THREADS, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10, timeoutSeconds: 5}
          livenessProbe:
            {httpGet: {path: /healthz, port: http}, periodSeconds: 15, timeoutSeconds: 10, failureThreshold: 6}
          resources: # not measured: a gpu worker's, with room for the catalogue and for uploads
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 6Gi}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports: [{name: http, port: 8000, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: web
spec:
  podSelector:
    matchLabels: {app: web}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {}}] # an ingress controller, and callers of the API
      ports: [{port: 8000}]
