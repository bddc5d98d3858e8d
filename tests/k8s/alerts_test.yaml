rule_files: [../../k8s/monitoring/alerts.yaml]
tests:
  - name: a busy, healthy fleet with one lost worker raises nothing
    interval: 1m
    input_series:
      - {series: 'hangtag_queue_products{stage="gpu"}', values: 9000x60}
      - {series: 'hangtag_queue_age_seconds{stage="cpu"}', values: 5000x60}
      - {series: 'hangtag_products_total{stage="cpu", outcome="ok"}', values: 0+900x60}
      - {series: 'hangtag_products_total{stage="cpu", outcome="failed"}', values: 0+100x60}
      - {series: 'hangtag_redelivered_products_total{stage="gpu"}', values: 0x14 500x45}
      - {series: 'hangtag_models_info{backend="cpu", gpu_expected="false"}', values: 1x60}
      - {series: 'hangtag_models_info{backend="tensorrt", gpu_expected="true"}', values: 1x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 59m, exp_samples: []}
  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'hangtag_queue_age_seconds{stage="gpu"}', values: 0+60x60}
      - {series: 'hangtag_products_total{stage="cpu", outcome="ok"}', values: 0+70x60}
      - {series: 'hangtag_products_total{stage="cpu", outcome="failed"}', values: 0+30x60}
      - {series: 'hangtag_redelivered_products_total{stage="cpu"}', values: 0+32x60}
      - {series: 'hangtag_models_info{backend="cpu", gpu_expected="true"}', values: 1x60}
    promql_expr_test:
      - expr: sum by (alertname, stage) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="HangtagQueueStalled", stage="gpu"}', value: 1}
          - {labels: '{alertname="HangtagFailureSpike"}', value: 1}
          - {labels: '{alertname="HangtagRedeliveryLoop", stage="cpu"}', value: 1}
          - {labels: '{alertname="HangtagGpuPodOnCpu"}', value: 1}
          - {labels: '{alertname="HangtagQueuesUnseen"}', value: 1}
