# What the workers and the exporter share: settings, probes, and the metrics port.
- {op: add, path: /spec/template/spec/serviceAccountName, value: hangtag}
- op: add
  path: /spec/template/metadata/annotations
  value: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
- {op: add, path: /spec/template/spec/containers/0/ports, value: [{name: metrics, containerPort: 9100}]}
- op: add
  path: /spec/template/spec/containers/0/envFrom
  value: [{configMapRef: {name: hangtag}}, {secretRef: {name: hangtag}}]
- op: add
  path: /spec/template/spec/containers/0/env
  value:
    - {name: HANGTAG_REDIS_URL, value: "$(REDIS_SCHEME)://:$(REDIS_PASSWORD)@$(REDIS_ADDRESS)/0"}
    # A pod sees all of its node's cores, whatever it asked for.
    - {name: HANGTAG_THREADS, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
- op: add
  path: /spec/template/spec/containers/0/startupProbe
  # Half an hour, for a first TensorRT build.
  value: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, failureThreshold: 900}
- op: add
  path: /spec/template/spec/containers/0/readinessProbe
  value: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5}
- op: add
  path: /spec/template/spec/containers/0/livenessProbe
  value: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 15, timeoutSeconds: 10, failureThreshold: 6}
