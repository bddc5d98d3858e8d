# For one machine: only the web app and Grafana have ports, on localhost. See docs/deploying.md.
name: hangtag

x-hangtag: &hangtag
  build: {context: .., dockerfile: docker/cpu.Dockerfile}
  restart: unless-stopped
  stop_grace_period: 90s
  depends_on: [redis, s3]
  volumes: ["../examples:/examples:ro"]
  environment: &environment
    HANGTAG_REDIS_URL: redis://redis:6379/0
    HANGTAG_RESULTS: s3://hangtag/results
    HANGTAG_FILES_ROOT: /examples
    HANGTAG_METRICS_PORT: "9100"
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_DEFAULT_REGION: us-east-1
    AWS_ACCESS_KEY_ID: hangtag
    AWS_SECRET_ACCESS_KEY: ${PASSWORD:?set PASSWORD, of 8 characters or more}

services:
  gpu-worker: {<<: *hangtag, command: [worker, gpu]}
  cpu-worker: {<<: *hangtag, command: [worker, cpu]}
  exporter: {<<: *hangtag, command: [exporter]}
  web:
    <<: *hangtag
    command: [serve, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    environment: {<<: *environment, HANGTAG_TOKEN: "${TOKEN:-${PASSWORD}}"}
  redis:
    image: redis:8.8.0
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory, 1gb, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: # the first upload makes the bucket
      - weed
      - server
      - -dir=/data
      - -ip=127.0.0.1 # all but S3 take no password, so they stay inside the container
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=512
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: {AWS_ACCESS_KEY_ID: hangtag, AWS_SECRET_ACCESS_KEY: "${PASSWORD}"}
    volumes: ["s3:/data"]
  prometheus:
    image: prom/prometheus:v2.42.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../k8s/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
  grafana:
    image: grafana/grafana:11.6.0
    restart: unless-stopped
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
  s3:
