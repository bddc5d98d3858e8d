apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-worker
spec: # no replicas: KEDA sets them
  selector:
    matchLabels: {app: gpu-worker}
  template:
    metadata:
      labels: {app: gpu-worker, part-of: hangtag}
    spec:
      terminationGracePeriodSeconds: 90
      containers:
        - name: worker
          image: hangtag-cpu
          command: [hangtag, worker, gpu, --metrics-port, "9100"]
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 2560Mi}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gpu-worker
spec:
  maxUnavailable: 25%
  selector:
    matchLabels: {app: gpu-worker}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cpu-worker
spec: # no replicas: KEDA sets them
  selector:
    matchLabels: {app: cpu-worker}
  template:
    metadata:
      labels: {app: cpu-worker, part-of: hangtag}
    spec:
      terminationGracePeriodSeconds: 90
      containers:
        - name: worker
          image: hangtag-cpu
          command: [hangtag, worker, cpu, --metrics-port, "9100"]
          resources:
            requests: {cpu: "1", memory: 300Mi}
            limits: {memory: 1536Mi}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cpu-worker
spec:
  maxUnavailable: 25%
  selector:
    matchLabels: {app: cpu-worker}
