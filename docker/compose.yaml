# For one machine: only Grafana has a port, and only on localhost. See docs/deploying.md.
name: hangtag

x-hangtag: &hangtag
  build: {context: .., dockerfile: docker/cpu.Dockerfile}
  restart: unless-stopped
  stop_grace_period: 90s
  depends_on: [redis, minio]
  volumes: ["../examples:/examples:ro"]
  environment:
    HANGTAG_REDIS_URL: redis://redis:6379/0
    HANGTAG_RESULTS: s3://hangtag/results
    HANGTAG_FILES_ROOT: /examples
    HANGTAG_METRICS_PORT: "9100"
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: hangtag
    AWS_SECRET_ACCESS_KEY: ${PASSWORD:?set PASSWORD, of 8 characters or more}

services:
  gpu-worker: {<<: *hangtag, command: [worker, gpu]}
  cpu-worker: {<<: *hangtag, command: [worker, cpu]}
  exporter: {<<: *hangtag, command: [exporter]}
  redis:
    image: redis:8.8.0
    command: [redis-server, --appendonly, "yes", --maxmemory, 1gb, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    entrypoint: [sh, -c, mkdir -p /data/hangtag && exec minio server /data]
    environment: {MINIO_ROOT_USER: hangtag, MINIO_ROOT_PASSWORD: "${PASSWORD}", MINIO_UPDATE: "off"}
    volumes: ["minio:/data"]
  prometheus:
    image: prom/prometheus:v2.42.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../k8s/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
  grafana:
    image: grafana/grafana:11.6.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${PASSWORD}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./grafana-source.yaml:/etc/grafana/provisioning/datasources/hangtag.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/hangtag.yaml:ro
      - ../k8s/monitoring/dashboard.json:/dashboards/hangtag.json:ro

volumes:
  redis:
  minio:
