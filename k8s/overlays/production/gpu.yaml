apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-worker
spec:
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # a surge would wait for a spare GPU
  template:
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: worker
          image: hangtag-gpu
          env: [{name: HANGTAG_ENGINE_CACHE, value: /engines}]
          resources: # not measured: see docs/gpu.md
            requests: {cpu: "14", memory: 8Gi}
            limits: {memory: 12Gi, nvidia.com/gpu: 1}
          volumeMounts: [{name: engines, mountPath: /engines}]
      volumes: [{name: engines, persistentVolumeClaim: {claimName: engine-cache}}]
