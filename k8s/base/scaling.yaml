# Lengths count batches of up to 32 products, and the largest demand wins. Waiting batches set the
# number of workers. Running and delayed ones keep one alive, to take over or retry them.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: gpu-worker
spec:
  scaleTargetRef: {name: gpu-worker}
  pollingInterval: 10
  cooldownPeriod: 600
  minReplicaCount: 0
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 60}]
  triggers:
    - type: redis
      name: waiting
      metadata:
        addressFromEnv: REDIS_ADDRESS
        passwordFromEnv: REDIS_PASSWORD
        listName: hangtag:gpu:waiting
        listLength: "20"
        enableTLS: "false"
    - type: redis
      name: running
      metadata:
        addressFromEnv: REDIS_ADDRESS
        passwordFromEnv: REDIS_PASSWORD
        listName: hangtag:gpu:running
        listLength: "200"
        enableTLS: "false"
    - type: redis
      name: delayed
      metadata:
        addressFromEnv: REDIS_ADDRESS
        passwordFromEnv: REDIS_PASSWORD
        listName: hangtag:gpu:delayed
        listLength: "100000"
        enableTLS: "false"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: cpu-worker
spec:
  scaleTargetRef: {name: cpu-worker}
  pollingInterval: 10
  cooldownPeriod: 120
  minReplicaCount: 0
  maxReplicaCount: 16
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 120
          policies: [{type: Pods, value: 4, periodSeconds: 60}]
  triggers:
    - type: redis
      name: waiting
      metadata:
        addressFromEnv: REDIS_ADDRESS
        passwordFromEnv: REDIS_PASSWORD
        listName: hangtag:cpu:waiting
        listLength: "8"
        enableTLS: "false"
    - type: redis
      name: running
      metadata:
        addressFromEnv: REDIS_ADDRESS
        passwordFromEnv: REDIS_PASSWORD
        listName: hangtag:cpu:running
        listLength: "200"
        enableTLS: "false"
    - type: redis
      name: sent # `hangtag.enqueue` tasks, which wait until a cpu worker runs
      metadata:
        addressFromEnv: REDIS_ADDRESS
        passwordFromEnv: REDIS_PASSWORD
        listName: hangtag:enqueue
        listLength: "1000"
        enableTLS: "false"
