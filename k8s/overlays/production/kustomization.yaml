# GPU nodes, with Redis and S3 outside the cluster. Replace every value that says "example".
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hangtag
resources:
  - ../../base
  - engine-cache.yaml
images:
  - {name: hangtag-cpu, newName: images.example/hangtag-cpu, newTag: 0.3.0}
  - {name: hangtag-gpu, newName: images.example/hangtag-gpu, newTag: 0.3.0}
configMapGenerator:
  - name: hangtag
    literals:
      - REDIS_SCHEME=rediss
      - REDIS_ADDRESS=redis.example:6379
      - AWS_DEFAULT_REGION=eu-west-1
      - HANGTAG_RESULTS=s3://example-bucket/results
      - FEED=s3://example-bucket/feeds/products.csv
patches:
  - path: gpu.yaml
  - target: {kind: ServiceAccount}
    patch: |-
      - op: add
        path: /metadata/annotations
        value: {eks.amazonaws.com/role-arn: "arn:aws:iam::000000000000:role/example-hangtag"}
  - target: {kind: ScaledObject}
    patch: |-
      - {op: replace, path: /spec/triggers/0/metadata/enableTLS, value: "true"}
      - {op: replace, path: /spec/triggers/1/metadata/enableTLS, value: "true"}
      - {op: replace, path: /spec/triggers/2/metadata/enableTLS, value: "true"}
  - target: {kind: ScaledObject, name: gpu-worker}
    patch: |-
      - {op: replace, path: /spec/triggers/0/metadata/listLength, value: "800"}
      - {op: replace, path: /spec/maxReplicaCount, value: 4}
