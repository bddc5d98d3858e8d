apiVersion: apps/v1
kind: Deployment
metadata:
  name: exporter
spec:
  replicas: 1
  selector:
    matchLabels: {app: exporter}
  template:
    metadata:
      labels: {app: exporter, part-of: hangtag}
    spec:
      containers:
        - name: exporter
          image: hangtag-cpu
          command: [hangtag, exporter, --metrics-port, "9100"]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 192Mi}
