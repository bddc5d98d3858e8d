# Self-contained and CPU-only. docs/deploying.md gives the one secret that it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hangtag
resources:
  - ../../base
  - redis.yaml
  - s3.yaml
components:
  - ../../restricted
images:
  - {name: hangtag-cpu, newTag: 0.3.0}
configMapGenerator:
  - name: hangtag
    literals:
      - REDIS_SCHEME=redis
      - REDIS_ADDRESS=redis.hangtag.svc:6379 # in full, since KEDA is in another namespace
      - AWS_ENDPOINT_URL=http://s3.hangtag.svc:8333
      - AWS_DEFAULT_REGION=us-east-1
      - AWS_EC2_METADATA_DISABLED=true
      - HANGTAG_RESULTS=s3://hangtag/results
      - FEED=s3://hangtag/feeds/products.csv
