apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true
configMapGenerator:
  - name: hangtag-dashboard
    files: [hangtag.json=dashboard.json]
    options:
      labels: {grafana_dashboard: "1"}
  - name: hangtag-alerts
    files: [alerts.yaml]
