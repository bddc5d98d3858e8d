apiVersion: 1
providers:
  - name: hangtag
    options: {path: /dashboards}
