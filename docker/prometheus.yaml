global:
  scrape_interval: 10s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: hangtag
    dns_sd_configs: # finds every replica of a scaled service
      - {names: [gpu-worker, cpu-worker, exporter, web], type: A, port: 9100}
