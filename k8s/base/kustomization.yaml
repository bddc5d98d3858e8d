apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - workers.yaml
  - exporter.yaml
  - web.yaml
  - enqueue.yaml
  - scaling.yaml
  - network.yaml
  - ../monitoring
components:
  - ../restricted
patches:
  - path: connection.yaml
    target:
      kind: Deployment
      name: gpu-worker|cpu-worker|exporter
