groups:
  - name: hangtag
    rules:
      - alert: HangtagQueueStalled
        expr: |
          max by (stage) (hangtag_queue_age_seconds) > 600
          unless sum by (stage) (rate(hangtag_products_total[10m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {runbook: docs/operating.md#hangtagqueuestalled}
      - alert: HangtagFailureSpike
        expr: |
          sum(rate(hangtag_products_total{stage="cpu", outcome="failed"}[10m]))
          / sum(rate(hangtag_products_total{stage="cpu"}[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations: {runbook: docs/operating.md#hangtagfailurespike}
      - alert: HangtagRedeliveryLoop
        expr: sum by (stage) (rate(hangtag_redelivered_products_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {runbook: docs/operating.md#hangtagredeliveryloop}
      - alert: HangtagGpuPodOnCpu
        expr: count(hangtag_models_info{backend="cpu", gpu_expected="true"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {runbook: docs/operating.md#hangtaggpupodoncpu}
      - alert: HangtagQueuesUnseen
        expr: (count(hangtag_queue_products) or vector(0)) < 1
        for: 5m
        labels: {severity: critical}
        annotations: {runbook: docs/operating.md#hangtagqueuesunseen}
